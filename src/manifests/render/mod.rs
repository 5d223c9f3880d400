//! Turns the Endpoints and declared addresses in manifests into slices.

pub mod inventory;
pub mod printer;
pub mod slices;
pub mod standalone;
