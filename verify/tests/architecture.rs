//! Holds the source to the rules in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// What pure code never names, wherever it stands in a path.
const IMPURE_WORDS: &str = "async await Future Clock Instant SystemTime Mutex RwLock atomic \
    thread_local RandomState println eprintln dbg";

/// What no path in pure code starts with.
const IMPURE_ROOTS: &str = "tokio tracing metrics futures_util fastrand kube etcd_client loom \
    std::env std::fs std::io std::net std::process std::thread std::sync::mpsc \
    Timestamp::now Zoned::now jiff::Timestamp::now jiff::Zoned::now";

/// These hold the data of requests and replies beside the async traits that carry it. A machine
/// may import from them, and cannot use the traits without a word from the lists above.
const VOCABULARY: &str = "backend::cluster backend::error backend::kv backend::read backend::write";

const MODEL_MODULES: [&str; 7] = [
    "checks", "mod", "spec", "upstream", "weaken", "words", "world",
];
const LONGEST_SPEC: usize = 285;

/// The names between the `::` of a path.
type Names = Vec<String>;

/// The modules of a crate.
struct Source(BTreeMap<Names, Module>);

#[derive(Default)]
struct Module {
    /// Every path that it names outside its comments, strings and tests.
    paths: Vec<Names>,
    /// Those of its `use` declarations.
    uses: Vec<Names>,
}

impl Source {
    fn read(folder: &str) -> Self {
        let mut source = Self(BTreeMap::new());
        source.add_folder(&checkout().join(folder), &[]);
        source
    }

    fn add_folder(&mut self, folder: &Path, parent: &[String]) {
        for (name, path) in entries(folder) {
            let mut module = parent.to_vec();
            module.extend(Some(name).filter(|name| name != "mod" && name != "lib"));
            if path.is_dir() {
                self.add_folder(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.add(module, &fs::read_to_string(path).unwrap());
            }
        }
    }

    fn add(&mut self, module: Names, text: &str) {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let Module { paths, uses } = self.0.entry(module).or_default();
        let tokens: TokenStream = code.parse().unwrap();
        collect_paths(tokens.clone(), &[], paths);
        let mut tokens = tokens.into_iter();
        while tokens.any(|token| token.to_string() == "use") {
            let tree = tokens.by_ref().take_while(|it| it.to_string() != ";");
            collect_paths(tree.collect(), &[], uses);
        }
    }

    /// The module that defines what `path` means in `module`, through any re-exports. For another
    /// crate's item, that is `module` itself.
    fn resolve(&self, module: &[String], path: &[String]) -> Names {
        let mut at = module.to_vec();
        for (index, name) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => at.clear(),
                "super" => _ = at.pop(),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ if index == 0 => break,
                _ => {
                    let mut uses = self.0[&at].uses.iter();
                    return match uses.find(|path| path.last() == Some(name)) {
                        Some(import) => self.resolve(&at, import),
                        None => at,
                    };
                }
            }
        }
        at
    }

    fn under(&self, prefix: &str) -> impl Iterator<Item = &Names> + use<'_> {
        let prefix = names(prefix);
        (self.0.keys()).filter(move |module| module.starts_with(&prefix))
    }

    fn imports(&self, module: &Names) -> impl Iterator<Item = Names> {
        (self.0[module].paths.iter()).map(move |path| self.resolve(module, path))
    }

    /// Whatever is impure in a protocol's machines, or in a module that they import at any remove.
    fn impurities(&self, protocol: &str) -> BTreeSet<String> {
        let machines = self.under(&format!("{protocol}::machine"));
        let mut open: Vec<_> = machines.map(|it| (it.clone(), String::new())).collect();
        let mut seen: BTreeSet<_> = open.iter().map(|(module, _)| module.clone()).collect();
        seen.extend(VOCABULARY.split(' ').map(names));
        let roots: Vec<_> = IMPURE_ROOTS.split(' ').map(names).collect();
        let is_impure = |path: &&Names| {
            let has = |word| path.iter().any(|name| name == word);
            IMPURE_WORDS.split(' ').any(has)
                || path.len() > 1 && roots.iter().any(|root| path.starts_with(root))
        };
        let mut found = BTreeSet::new();
        while let Some((module, importers)) = open.pop() {
            let chain = importers + &module.join("::");
            if let Some(path) = self.0[&module].paths.iter().find(is_impure) {
                found.insert(format!("{chain} names {}", path.join("::")));
                continue;
            }
            let new = self.imports(&module).filter(|it| seen.insert(it.clone()));
            open.extend(new.map(|import| (import, format!("{chain} imports "))));
        }
        found
    }
}

/// `a::{b, c as d}` gives `a::b` and `a::c::d`, so a path ends in the name that it goes by.
fn collect_paths(tokens: TokenStream, prefix: &[String], paths: &mut Vec<Names>) {
    let (mut path, mut colons) = (Names::new(), 0);
    for token in tokens {
        if matches!(&token, TokenTree::Ident(word) if word == "as") {
            colons = 2;
            continue;
        }
        let continues = colons == 2 && !path.is_empty();
        let is_colon = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ':');
        colons = if is_colon { colons + 1 } else { 0 };
        let is_visibility = path == ["pub"];
        if !is_colon && !continues && !path.is_empty() {
            paths.push(std::mem::take(&mut path));
        }
        match token {
            TokenTree::Ident(name) if continues => path.push(name.to_string()),
            TokenTree::Ident(name) => path = [prefix, &[name.to_string()]].concat(),
            TokenTree::Group(group)
                if is_visibility && group.delimiter() == Delimiter::Parenthesis => {}
            TokenTree::Group(group) => {
                collect_paths(group.stream(), &std::mem::take(&mut path), paths);
            }
            _ => {}
        }
    }
    paths.extend(Some(path).filter(|path| !path.is_empty()));
}

fn names(path: &str) -> Names {
    path.split("::").map(str::to_owned).collect()
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// What a folder holds, by name without extension.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let stem = |path: &Path| path.file_stem().unwrap().to_string_lossy().into_owned();
    let named = paths.map(|path| (stem(&path), path));
    named.filter(|(name, _)| !name.starts_with('.')).collect()
}

fn protocols() -> Vec<String> {
    let mut folders = entries(&checkout().join("src"));
    folders.retain(|(_, path)| path.join("machine").is_dir());
    assert!(folders.len() >= 5, "{folders:?}");
    folders.into_iter().map(|(name, _)| name).collect()
}

#[track_caller]
fn assert_none(problems: impl IntoIterator<Item = String>) {
    let problems = Vec::from_iter(problems);
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn machines_are_pure_and_import_only_what_is_pure() {
    let source = Source::read("src");
    assert_none(protocols().iter().flat_map(|it| source.impurities(it)));
}

#[test]
fn impurity_is_found_however_it_is_reached() {
    for (machine, is_pure) in [
        ("use crate::p::Policy; // tokio::spawn", true),
        ("pub(super) fn f(metrics: u8) { \"async\"; }", true),
        ("use crate::p::{Policy as Job};", true),
        ("async fn f() {}", false),
        ("fn f() { tracing::info!(); }", false),
        ("use std::{fmt, fs::File};", false),
        ("use super::driver::Job;", false),
        ("use crate::p::{Policy, Job as Task};", false),
        ("fn f(_: crate::Job) {}", false),
        ("use crate::p::relay::Relay;", false),
        ("use super::*;", false),
    ] {
        let mut source = Source(BTreeMap::new());
        source.add(Names::new(), "pub use p::Job;");
        source.add(names("p"), "pub use driver::Job; pub use policy::Policy;");
        source.add(names("p::driver"), "pub struct Job(tokio::task::Id);");
        source.add(names("p::policy"), "pub struct Policy;");
        source.add(names("p::relay"), "pub struct Relay(super::Job);");
        source.add(names("p::machine"), machine);
        assert_eq!(source.impurities("p").is_empty(), is_pure, "{machine}");
    }
}

#[test]
fn no_protocol_imports_another_but_the_informer() {
    let (source, protocols) = (Source::read("src"), protocols());
    let mut problems = BTreeSet::new();
    for module in protocols.iter().flat_map(|it| source.under(it)) {
        for other in source.imports(module).filter_map(|it| it.first().cloned()) {
            if protocols.contains(&other) && other != module[0] && other != "informer" {
                problems.insert(format!("{} imports {other}", module.join("::")));
            }
        }
    }
    assert_none(problems);
}

#[test]
fn the_driver_and_the_model_both_call_the_wire_translation() {
    let (library, models) = (Source::read("src"), Source::read("models/src"));
    let mut problems = Vec::new();
    for protocol in protocols() {
        let [machine, wire] =
            ["machine", "machine::wire"].map(|it| names(&format!("{protocol}::{it}")));
        let mut drivers = library
            .under(&protocol)
            .filter(|it| !it.starts_with(&machine));
        if !drivers.any(|module| library.imports(module).any(|it| it.starts_with(&wire))) {
            problems.push(format!("no driver of {protocol} imports machine::wire"));
        }
        let paths = models
            .under(&protocol)
            .flat_map(|module| &models.0[module].paths);
        let mut imports = paths.filter(|path| path[0] == "tenure");
        if !imports.any(|path| library.resolve(&[], &path[1..]).starts_with(&wire)) {
            problems.push(format!("no model of {protocol} imports machine::wire"));
        }
    }
    assert_none(problems);
}

#[test]
fn every_model_has_the_same_modules_and_a_short_spec() {
    let mut problems = Vec::new();
    for protocol in protocols() {
        let folder = checkout().join("models/src").join(&protocol);
        let modules: BTreeSet<_> = entries(&folder).into_iter().map(|it| it.0).collect();
        if !modules.iter().eq(MODEL_MODULES) {
            problems.push(format!("{protocol} has {modules:?}, not {MODEL_MODULES:?}"));
        }
        let lines = fs::read_to_string(folder.join("spec.rs")).map(|it| it.lines().count());
        if !matches!(lines, Ok(..=LONGEST_SPEC)) {
            problems.push(format!(
                "{protocol}/spec.rs: {lines:?} lines, not at most {LONGEST_SPEC}"
            ));
        }
    }
    assert_none(problems);
}
