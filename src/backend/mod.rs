//! What the protocols run on: small traits, and their implementations.

mod cluster;
mod draft;
mod error;
#[cfg(feature = "etcd")]
pub mod etcd;
mod kind;
#[cfg(feature = "kube")]
pub mod kube;
pub mod kv;
pub mod memory;
mod paging;
mod read;
#[doc(hidden)]
pub mod server;
mod write;

pub use cluster::{Cluster, Discovery, Served, Warning};
pub use error::{Error, ErrorKind};
pub use kind::Kind;
pub(crate) use paging::{Progress, list_all};
pub(crate) use read::UNPAGED_PATIENCE;
pub use read::{
    ContinueToken, Item, ListRequest, Page, Source, Undecodable, Watch, WatchEvent, WatchRequest,
};
#[doc(hidden)]
pub use read::{IsHeld, LazyPage, Sighting};
pub use write::{Api, Patch, Preconditions, Propagation};
