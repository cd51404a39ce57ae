//! A controller that keeps one EC2 route table for each `RouteTable` object.

pub mod controller;
pub mod crd;
pub mod ec2;
