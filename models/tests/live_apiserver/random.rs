//! Seeded random requests about two objects of one kind, and then what watches saw of them.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::pair::{
    APPLY, Call, JSON_PATCH, MERGE, METADATA, METADATA_LIST, Pair, STRATEGIC, call, get, patch,
};

const STEPS: usize = 40;

/// Makes a value from a pattern. A field whose name ends in `?` is there half of the time, and in
/// `??` seldom. `{"|": [..]}` is one of those. Of a list's items, some are taken in any order.
fn sample(pattern: &Value, rng: &mut Rng, nulls: bool) -> Value {
    match pattern {
        Value::Object(fields) if fields.contains_key("|") => sample(
            rng.choice(fields["|"].as_array().unwrap()).unwrap(),
            rng,
            nulls,
        ),
        Value::Object(fields) => (fields.iter())
            .filter_map(|(key, field)| {
                let name = key.trim_end_matches('?');
                let odds = [1, 2, 25][key.len() - name.len()];
                let is_null = nulls && odds == 2 && rng.u8(..5) == 0;
                let value = if is_null {
                    Value::Null
                } else {
                    sample(field, rng, nulls)
                };
                (rng.u8(..odds) == 0).then_some((name, value))
            })
            .collect(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| sample(item, rng, false)).collect();
            rng.shuffle(&mut items);
            items.truncate(rng.usize(1..=items.len().max(1)));
            items.into()
        }
        _ => pattern.clone(),
    }
}

fn texts() -> Value {
    json!({"a?": {"|": ["1", "2"]}, "b?": {"|": ["1", "2"]}})
}

struct Player {
    rng: Rng,
    path: String,
    pattern: Value,
    /// Each object as it was last seen, and before that.
    seen: BTreeMap<String, Vec<Value>>,
    may_continue: Option<String>,
}

impl Player {
    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn object(&mut self, name: &str, nulls: bool) -> Value {
        let mut object = sample(&self.pattern, &mut self.rng, nulls);
        object["metadata"]["name"] = name.into();
        object
    }

    fn next(&mut self) -> Call {
        let name = self.pick(["a", "a", "a", "b"]);
        let history = self.seen.get(name).cloned().unwrap_or_default();
        let back = self.pick([0, 0, 0, 2]);
        let known = history.iter().rev().nth(back).cloned().unwrap_or_default();
        let (uid, version) = (
            &known["metadata"]["uid"],
            &known["metadata"]["resourceVersion"],
        );
        let has_status = self.pattern.get("status?").is_some();
        let part = if has_status {
            self.pick(["", "", "", "/status"])
        } else {
            ""
        };
        let manager = self.pick(["ann", "bob", "cy"]);
        let extra = self.pick([
            "&dryRun=All",
            "&fieldValidation=Strict",
            "",
            "",
            "",
            "",
            "",
            "",
            "",
            "",
        ]);
        let one = format!("{}/{name}", self.path);
        let target = format!("{one}{part}?fieldManager={manager}{extra}");
        let conditional = |mut object: Value, rng: &mut Rng| {
            for (field, value) in [("uid", uid), ("resourceVersion", version)] {
                if value.is_string() && rng.u8(..5) == 0 {
                    object["metadata"][field] = value.clone();
                }
            }
            object
        };
        match self.rng.u8(..20) {
            0 | 1 => {
                let path = format!("{}?fieldManager={manager}{extra}", self.path);
                call("POST", path, self.object(name, false))
            }
            2 | 3 => {
                let mut object = self.object(name, false);
                if version.is_string() {
                    object["metadata"]["resourceVersion"] = version.clone();
                }
                call("PUT", target, conditional(object, &mut self.rng))
            }
            4 if known.is_object() => {
                let mut object = known.clone();
                let metadata = object["metadata"].as_object_mut().unwrap();
                metadata.retain(|name, _| !name.ends_with("Timestamp") && name != "managedFields");
                if object["kind"] == "Service" {
                    object["spec"].as_object_mut().unwrap().remove("clusterIP");
                }
                call("PUT", target, object)
            }
            4..=7 => {
                let media = self.pick([MERGE, STRATEGIC]);
                patch(
                    media,
                    target,
                    conditional(self.object(name, true), &mut self.rng),
                )
            }
            8 => {
                let operations = json!([
                    {"op": "test", "path": "/metadata/finalizers", "value": null},
                    {"op": "test", "path": "/metadata/finalizers/0", "value": "example.com/a"},
                    {"op": "add", "path": "/metadata/finalizers", "value": ["example.com/a"]},
                    {"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/c"},
                    {"op": "remove", "path": "/metadata/finalizers/0"},
                    {"op": "replace", "path": "/metadata/labels/a", "value": "3"},
                    {"op": "remove", "path": "/metadata/annotations"},
                ]);
                let operations = operations.as_array().unwrap().iter().cloned();
                let count = self.rng.usize(1..3);
                patch(
                    JSON_PATCH,
                    target,
                    self.rng.choose_multiple(operations, count).into(),
                )
            }
            9..=14 => {
                let force = self.pick(["", "&force=true"]);
                let nulls = self.rng.u8(..6) == 0;
                let object = self.object(name, nulls);
                patch(APPLY, target + force, conditional(object, &mut self.rng))
            }
            15 => {
                let mut options = json!({
                    "propagationPolicy?": {"|": ["Background", "Foreground", "Orphan"]},
                    "dryRun??": ["All"],
                });
                if uid.is_string() {
                    options["preconditions?"] = json!({"uid?": uid, "resourceVersion?": version});
                }
                call("DELETE", one, sample(&options, &mut self.rng, false))
            }
            16 => patch(MERGE, target, json!({"metadata": {"finalizers": null}})),
            17 => get(one).with(self.pick(["application/json", METADATA])),
            _ => {
                let query = self
                    .may_continue
                    .take()
                    .map(|query| query + "&continue=$continue");
                let query = query.unwrap_or_else(|| {
                    let fields = ["", "", "metadata.name!=a", "spec.colour=red"];
                    let labels = ["", "", "a=1", "a+in+(1,2),!b", "b!=2"];
                    let (fields, labels) = (self.pick(fields), self.pick(labels));
                    // With a selector, a real server may end with an empty page.
                    let limit = u8::from(fields.is_empty() && labels.is_empty());
                    format!(
                        "{}?fieldSelector={fields}&labelSelector={labels}&limit={limit}",
                        self.path
                    )
                });
                get(query).with(self.pick(["application/json", METADATA_LIST]))
            }
        }
    }

    fn note(&mut self, call: &Call, answer: &Value) {
        let metadata = &answer["body"]["metadata"];
        if metadata["continues"] == true {
            self.may_continue = call.path.split("&continue").next().map(str::to_owned);
        } else if let Some(name) = metadata["name"].as_str()
            && answer["body"]["kind"] == self.pattern["kind"]
        {
            let history = self.seen.entry(name.to_owned()).or_default();
            history.push(answer["body"].clone());
        }
    }
}

/// Gives the status codes that were seen.
async fn play(pair: &mut Pair, mut player: Player) -> Result<Vec<u64>, String> {
    let path = player.path.clone();
    // An object before all others, whose version the watches start from, and one after them.
    let marker = |player: &mut Player, name| {
        let mut object = sample(&required(&player.pattern), &mut player.rng, false);
        object["metadata"] = json!({"name": name, "labels": {"a": "1"}});
        call("POST", format!("{path}?fieldManager=marker"), object)
    };
    pair.send(&marker(&mut player, "first")).await?;
    let mut codes = Vec::new();
    for _ in 0..STEPS {
        let call = player.next();
        let answer = pair.send(&call).await?;
        player.note(&call, &answer);
        codes.extend(answer["code"].as_u64());
    }
    pair.send(&marker(&mut player, "last")).await?;
    let history = format!("{path}?watch=true&resourceVersion=$version0;");
    for call in [
        get(&history),
        get(&history).with(METADATA),
        get(format!("{history}&labelSelector=a=1")),
    ] {
        (pair.watch(&call, |event| event["object"]["metadata"]["name"] == "last")).await?;
    }
    Ok(codes)
}

/// The pattern without its optional fields.
fn required(pattern: &Value) -> Value {
    let Some(fields) = pattern.as_object() else {
        return pattern.clone();
    };
    let fields = fields.iter().filter(|(name, _)| !name.ends_with('?'));
    (fields.map(|(name, field)| (name.clone(), required(field)))).collect()
}

/// `SEEDS=100..500` asks for a longer search.
async fn conforms(api_version: &str, kind: &str, mut pattern: Value) {
    let seeds = std::env::var("SEEDS").unwrap_or("0..12".to_owned());
    let (first, end) = seeds.split_once("..").expect("SEEDS is like 100..500");
    pattern["apiVersion"] = api_version.into();
    pattern["kind"] = kind.into();
    pattern["unknown??"] = 1.into();
    let owner = |name| json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller?": true});
    pattern["metadata"] = json!({
        "labels?": texts(),
        "annotations?": texts(),
        "finalizers?": ["example.com/a", "example.com/b"],
        "ownerReferences?": {"|": [[owner("x")], [owner("x")], [owner("x"), owner("y")]]},
    });
    let root = if api_version == "v1" { "api" } else { "apis" };
    let path = format!(
        "/{root}/{api_version}/namespaces/$namespace/{}s",
        kind.to_lowercase()
    );
    let (mut codes, mut failures) = (Vec::new(), Vec::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let player = Player {
            rng: Rng::with_seed(seed),
            path: path.clone(),
            pattern: pattern.clone(),
            seen: BTreeMap::new(),
            may_continue: None,
        };
        let mut pair = Pair::new().await;
        match play(&mut pair, player).await {
            Ok(seen) => codes.extend(seen),
            Err(difference) => {
                println!("seed {seed}:\n{}\n", pair.transcript());
                failures.push(format!("{kind}, seed {seed}: {difference}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    for code in [200, 201, 404, 409, 422] {
        assert!(codes.contains(&code), "no request got a {code}");
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn config_maps() {
    conforms(
        "v1",
        "ConfigMap",
        json!({"data?": texts(), "immutable??": true}),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn secrets() {
    let pattern = json!({
        "data?": {"a?": {"|": ["MQ==", "Mg=="]}, "c??": "not base64"},
        "stringData?": texts(),
        "type??": "example.com/other",
    });
    conforms("v1", "Secret", pattern).await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn custom_resources() {
    let part = |name| json!({"name": name, "weight?": {"|": [1, 2]}, "shape??": "flat"});
    let pattern = json!({
        "spec?": {
            "size?": {"|": [0, 1, 2, 3, 4, 5, 6, 7, 8, -1]},
            "colour?": {"|": ["red", "blue"]},
            "note??": {"|": ["hi", null, "long", "A"]},
            "port??": {"|": [80, "http", true]},
            "args?": ["x", "y"],
            "tags?": ["x", "y", "z"],
            "settings?": texts(),
            "selector?": texts(),
            "limits?": {"low?": 2, "high?": {"|": [3, 4]}},
            "parts?": [part("x"), part("y"), part("z")],
            "extra?": {"a?": texts(), "b?": [1, 2]},
            "unknown??": 1,
        },
        "status?": {"seen?": {"|": [1, 2]}, "phase?": "Ready"},
    });
    conforms("example.com/v1", "Widget", pattern).await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn custom_resources_without_a_schema() {
    let pattern = json!({"spec?": {"a?": texts(), "b?": [1, 2], "c?": 1.5}, "status?": texts()});
    conforms("example.com/v1", "Gadget", pattern).await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn deployments() {
    let variable = |name| json!({"name": name, "value": {"|": ["1", "2"]}});
    let container = |name| {
        json!({
            "name": name,
            "image": {"|": ["web", "web:1"]},
            "args?": ["x", "y"],
            "env?": [variable("X"), variable("Y"), variable("Z")],
            "ports?": [{"containerPort": 80, "protocol?": "TCP"}, {"containerPort": 81}],
            "resources?": {"limits?": {"cpu?": {"|": ["0.5", 1, "1000m"]}, "memory?": "1024Mi"}},
        })
    };
    let condition = |name| json!({"type": name, "status": {"|": ["True", "False"]}});
    let pattern = json!({
        "spec": {
            "replicas?": {"|": [0, 1, 2]},
            "paused??": false,
            "selector": {"matchLabels": {"app": "web", "tier??": "a"}},
            "template": {
                "metadata": {"labels": {"app": "web", "tier?": "a"}},
                "spec": {"containers": [container("x"), container("y")], "nodeSelector?": texts()},
            },
        },
        "status?": {"replicas?": {"|": [0, 1]}, "conditions?": [condition("A"), condition("B")]},
    });
    conforms("apps/v1", "Deployment", pattern).await;
}
