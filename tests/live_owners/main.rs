//! Owner-reference collection on a real API server, beside the real kube-controller-manager.
#![cfg(feature = "kube")]

mod crds;
mod differences;
mod differential;
mod example;
mod requests;
mod scene;
mod spellings;
