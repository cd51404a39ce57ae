//! A real API server, through a [`kube::Client`].
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::api::DynamicObject;
//! use tenure::backend::kube::Api;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = kube::Client::try_default().await?;
//!
//! let typed = Api::<ConfigMap>::new(client.clone()).in_namespace("shop").with_labels("app=web");
//! let metadata = typed.clone().metadata_only();
//! let dynamic = Api::<DynamicObject>::discover(client, "apps/v1/Deployment").await?;
//! # Ok(())
//! # }
//! ```
//!
//! Every [`kube::Resource`] is an [`Object`](crate::Object).
//!
//! # Retries
//!
//! kube's client resends a request that gets 429, 503 or 504, so the refusal of a later send could
//! hide an earlier one that landed. This backend gives each request a body that kube's retry layer
//! cannot copy, so it is sent once on any client. Middleware of your own, or a proxy, that buffers
//! and resends writes defeats this: turn that off. For your own calls through kube, see
//! [`client_without_retries`].

mod api;
mod cluster;
mod collection;
mod decode;
mod discovery;
mod lean;
mod object;
mod sighting;
mod status;
mod tight;
mod transport;
mod watch;

pub use api::Api;
pub use transport::client_without_retries;
