//! The hostile world, and a model of each protocol in it.
