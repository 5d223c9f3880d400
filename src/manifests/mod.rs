//! Users' files: reading them, rendering slices from them, and editing them in place.

pub mod migrate;
pub mod reader;
pub mod render;

pub use reader::{Kind, Object, read};
pub use render::printer::yaml as yaml_document;
