//! The memory backend, and the rules of the pure server beneath it.

mod faults;
mod fixture;
mod objects;
mod server;
mod watches;
