//! The server in memory as a controller's author meets it. `live_apiserver` holds its answers to
//! those of a real server; these tests cover what a bare kube-apiserver cannot show.

mod control_plane;
mod fixture;
mod refusals;
mod runtime;
