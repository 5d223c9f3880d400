//! What kustomize and Flux do with files.
//!
//! We do not imitate kustomize. [`Tree`] tells only which files are applied together, in which namespace, and what
//! may change them on the way. For the result itself, [`Kustomize`] runs the user's own program.

mod kustomization;
mod program;
mod tree;

pub use program::Kustomize;
pub use tree::{Inclusion, Root, Tree};
