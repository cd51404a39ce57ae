//! The same requests go to the server in memory and to a real kube-apiserver. A difference that
//! docs/apiserver.md does not list is a bug in ours.

mod pair;
mod random;
mod scripted;
mod tables;
