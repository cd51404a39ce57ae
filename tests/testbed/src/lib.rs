//! Real servers on loopback, for live tests.
//!
//! | type | what it starts |
//! | --- | --- |
//! | [`Cluster`] | etcd and kube-apiserver, and on request kube-controller-manager |
//! | [`Etcd`], [`EtcdCluster`] | one member, or three whose peer traffic can be cut |
//! | [`Moto`] | a stand-in for AWS |
//! | [`Postgres`] | a database server |
//! | [`Proxy`] | a link to any of these that can be cut, black-holed and delayed |
//! | [`Process`] | any program, such as an [`example`] |
//!
//! Each stops when it is dropped, or when the test process ends in any way. Whatever goes wrong
//! panics with its cause, so a test fails and never skips.

mod access;
mod cluster;
mod credentials;
mod etcd;
mod manifests;
mod moto;
mod postgres;
mod process;
mod proxy;
mod resources;
mod wait;

pub use access::Access;
pub use cluster::Cluster;
pub use etcd::{Etcd, EtcdCluster};
pub use manifests::documented_rbac;
pub use moto::Moto;
pub use postgres::Postgres;
pub use process::{Process, example};
pub use proxy::Proxy;
pub use resources::{Port, tool};
pub use wait::{eventually, eventually_some};
