//! The `RouteTable` kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An EC2 route table.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "example.tenure.dev",
    version = "v1",
    kind = "RouteTable",
    namespaced,
    status = "RouteTableStatus",
    printcolumn = r#"{"name": "Table", "type": "string", "jsonPath": ".status.externalName"}"#,
    printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.conditions[0].reason"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RouteTableSpec {
    /// The VPC to create the table in. It can be corrected until the table exists.
    pub vpc_id: String,
}

/// What the controller last saw.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RouteTableStatus {
    /// The table's ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_name: Option<String>,
    /// The one condition, Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// A condition, in Kubernetes' usual form.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// Always Ready.
    pub r#type: String,
    /// True or False.
    pub status: String,
    /// The state, in one word.
    pub reason: String,
    /// The state, and what to do if a person must act.
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: String,
}
