//! Spells the world's small objects out as real metadata, calls the production translation on
//! that, and reads its requests back. Each answer is remembered, since there are few.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;
use serde::Deserialize;
use tenure::backend::{
    self, Discovery, Error, ErrorKind, Patch, Preconditions, Propagation, Served,
};
use tenure::machine::Visit;
use tenure::owners::machine::wire::{self, Action, Catalog, FOREGROUND, ORPHAN};
use tenure::owners::machine::{Change, Entry, Types, Write};
use tenure::{Key, Metadata, OwnerReference, Resource};

use super::cluster::{A, Kind, NAMES, Name, Site, Uid, server_uid};
use crate::NOW;
use crate::owners::spec::{Body, Object, Reference, Spelling};

const NAMESPACES: [&str; 2] = ["shop", "test"];
const KINDS: [Kind; 5] = [
    Kind::ConfigMap,
    Kind::Secret,
    Kind::Node,
    Kind::Widget,
    Kind::Gadget,
];
const HOLD: &str = "example.com/hold";
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "", "A", "B", "C", "D", "misnamed", "shop", "test", "v1", "v1beta1", "example.com/v1", "example.com/v1beta1",
    "/ConfigMap", "/Secret", "/Node", "example.com/Widget", "example.com/Gadget", "/configmap", "example.com/widget",
];

/// The machine's types, as single bytes.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(in crate::owners) enum Small {}

impl Types for Small {
    type Name = u8;
    type Uid = Uid;
    type Payload = (bool, Body);

    fn name(text: &str) -> u8 {
        let place = WORDS.iter().position(|word| *word == text);
        place.unwrap_or_else(|| panic!("{text:?} is no word of this world")) as u8
    }

    fn text(name: &u8) -> &str {
        WORDS[usize::from(*name)]
    }

    fn uid(uid: &tenure::Uid) -> Uid {
        uid.number().map_or(0, |number| number as u8 - 1)
    }
}

macro_rules! remembered {
    ($key:expr, $types:ty, $compute:expr) => {{
        thread_local!(static ANSWERS: RefCell<$types> = RefCell::default());
        ANSWERS.with_borrow_mut(|answers| answers.entry($key).or_insert_with($compute).clone())
    }};
}

impl Kind {
    pub(in crate::owners) fn real(self) -> backend::Kind {
        match self {
            Self::Node => backend::Kind::cluster("v1", "Node"),
            Self::ConfigMap | Self::Secret => backend::Kind::namespaced("v1", &format!("{self:?}")),
            Self::Widget | Self::Gadget => {
                backend::Kind::namespaced("example.com/v1", &format!("{self:?}"))
            }
        }
    }

    fn named(name: &str) -> Self {
        let names = ["ConfigMap", "Secret", "Node", "Widget", "Gadget"];
        KINDS[names
            .iter()
            .position(|it| it.eq_ignore_ascii_case(name))
            .expect("a kind")]
    }
}

impl Site {
    pub(in crate::owners) fn of(served: &Served, namespace: Option<&str>) -> Self {
        let namespace = namespace.map(|it| it == NAMESPACES[1]);
        Self {
            kind: Kind::named(served.kind.name()),
            namespace,
        }
    }

    pub(in crate::owners) fn namespace(self) -> Option<&'static str> {
        self.namespace.map(|it| NAMESPACES[usize::from(it)])
    }
}

pub(in crate::owners) fn letter(uid: Uid) -> &'static str {
    WORDS[usize::from(uid % NAMES) + 1]
}

pub(super) fn name(letter: &str) -> Option<Name> {
    (0..NAMES).find(|name| self::letter(*name) == letter)
}

fn reference(it: &Reference) -> OwnerReference {
    let kind = it.kind.real();
    let mut real = OwnerReference::new(
        kind.api_version(),
        kind.name(),
        letter(it.owner),
        server_uid(it.owner),
    );
    real.block_owner_deletion = Some(it.blocks);
    match it.spelling {
        Spelling::Plain => {}
        Spelling::LowerCaseKind => real.kind.make_ascii_lowercase(),
        Spelling::RetiredVersion => real.api_version += "beta1",
        Spelling::WrongName => real.name = "misnamed".to_owned(),
        Spelling::Malformed => real.api_version.clear(),
    }
    real
}

fn read_reference(mut real: OwnerReference) -> Reference {
    use Spelling::*;
    real.controller = None;
    let spelled = |spelling| Reference {
        owner: Small::uid(&real.uid),
        kind: Kind::named(&real.kind),
        blocks: real.block_owner_deletion == Some(true),
        spelling,
    };
    let all = [Plain, LowerCaseKind, RetiredVersion, WrongName, Malformed].map(spelled);
    (all.into_iter().find(|it| reference(it) == real)).expect("a reference of this world")
}

fn resource(
    Object {
        uid,
        version,
        deleting,
        body,
    }: &Object,
) -> Resource {
    let mut resource = Resource::new(&Key::new(body.site.namespace(), letter(body.uid)), ());
    let metadata = &mut resource.metadata;
    (metadata.uid, metadata.resource_version) = (uid.clone(), version.clone());
    metadata.deletion_timestamp = deleting.then_some(NOW);
    metadata.owner_references = body.references.iter().map(reference).collect();
    let ours = [
        (Propagation::Foreground, FOREGROUND),
        (Propagation::Orphan, ORPHAN),
    ];
    let ours = ours
        .into_iter()
        .filter(|it| it.0 == body.policy)
        .map(|it| it.1);
    metadata.finalizers = ours
        .chain(body.held.then_some(HOLD))
        .map(str::to_owned)
        .collect();
    resource
}

/// An object as the server sends it, and as the machine is told of it.
pub(super) fn read(object: &Object) -> Rc<(Resource, Entry<Small>)> {
    remembered!(object.clone(), HashMap<Object, Rc<(Resource, Entry<Small>)>>, || {
        let (resource, body) = (resource(object), &object.body);
        let id = wire::id(&body.site.kind.real(), &resource);
        let seen = wire::object(&resource, (object.deleting, body.clone()));
        Rc::new((resource, (id, seen)))
    })
}

/// A write as the server understands it.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(in crate::owners) struct Request {
    pub(in crate::owners) name: Name,
    pub(in crate::owners) preconditions: Preconditions,
    #[visit(skip)]
    pub(in crate::owners) edit: Edit,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(in crate::owners) enum Edit {
    Delete(Propagation),
    Owners(smallvec::SmallVec<[Reference; 2]>),
    /// Which of ours it keeps, and whether the other controller's.
    Finalizers(Propagation, bool),
}

fn read_patch(patch: &Patch) -> Edit {
    let fields = &patch.document()["metadata"];
    let set = Metadata::deserialize(fields).expect("a patch of metadata");
    let has = |name| set.finalizers.iter().any(|it| it == name);
    match fields.get("finalizers") {
        Some(_) if has(FOREGROUND) => Edit::Finalizers(Propagation::Foreground, has(HOLD)),
        Some(_) if has(ORPHAN) => Edit::Finalizers(Propagation::Orphan, has(HOLD)),
        Some(_) => Edit::Finalizers(Propagation::Background, has(HOLD)),
        None => Edit::Owners(
            set.owner_references
                .into_iter()
                .map(read_reference)
                .collect(),
        ),
    }
}

pub(in crate::owners) fn request(write: &Write<Small>) -> Request {
    let ((deleting, body), version) = (write.object.payload.clone(), write.object.version.clone());
    let object = Object {
        uid: server_uid(body.uid),
        version,
        deleting,
        body,
    };
    remembered!((object.clone(), write.change.clone()), HashMap<(Object, Change), Request>, || {
        let wire::Request { key, preconditions, action } = wire::request(&resource(&object), &write.change);
        let edit = match action {
            Action::Delete(policy) => Edit::Delete(policy),
            Action::Patch(patch) => read_patch(&patch),
        };
        Request { name: name(key.name()).expect("a name"), preconditions, edit }
    })
}

/// A as its controller's cache shows it.
pub(in crate::owners) fn cached_owner(site: Site) -> Object {
    Object {
        uid: server_uid(A),
        version: Default::default(),
        deleting: false,
        body: Body::new(A, site),
    }
}

/// The patch with which A's controller adopts `child`, if it does.
pub(in crate::owners) fn adoption(
    cached: &Object,
    current: Option<&Object>,
    child: &Object,
) -> Option<Request> {
    let owner = (&cached.body.site.kind.real(), &resource(cached));
    let (preconditions, patch) =
        wire::adoption(owner, current.map(resource).as_ref(), &resource(child)).ok()?;
    Some(Request {
        name: child.body.name(),
        preconditions,
        edit: read_patch(&patch),
    })
}

/// What a discovery has to go on.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) struct Sight {
    pub(super) has_core: bool,
    pub(super) knew_widgets: bool,
    pub(super) shows_widgets: bool,
    pub(super) serves_widgets: bool,
    pub(super) shows_beta: bool,
}

pub(super) fn catalog(sight: Sight) -> Rc<Catalog> {
    let discovery = |widgets| {
        let shown = [sight.has_core, sight.has_core, sight.has_core, widgets];
        let kinds = KINDS.into_iter().zip(shown).filter(|(_, shown)| *shown);
        let kinds = kinds.map(|(kind, _)| Served::new(kind.real(), "", true));
        let beta = backend::Kind::namespaced("example.com/v1beta1", "Widget");
        let kinds = kinds.chain(sight.shows_beta.then(|| Served::new(beta, "", true)));
        // A second resource of one kind, which cannot be listed, must not hide the first.
        let kinds =
            kinds.chain((sight.has_core).then(|| Served::new(Kind::Secret.real(), "", false)));
        let no_core = (
            String::new(),
            Error::new(ErrorKind::NotServed, "no core group"),
        );
        Discovery::new(
            kinds.collect(),
            Vec::from_iter((!sight.has_core).then_some(no_core)),
        )
    };
    remembered!(sight, HashMap<Sight, Rc<Catalog>>, || {
        let known = Catalog::default().refreshed(discovery(sight.knew_widgets), &[]);
        let now = discovery(sight.shows_widgets);
        let probe = sight.serves_widgets.then_some(()).ok_or(ErrorKind::NotServed);
        let probes = Vec::from_iter(known.left_out(&now).into_iter().map(|it| (it, probe)));
        Rc::new(known.refreshed(now, &probes))
    })
}
