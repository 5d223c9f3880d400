//! Lets kube-runtime's watcher carry our own records.

use crate::{api::Watched, core::model::Object};
use kube::core::{DynamicResourceScope, ObjectMeta};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::borrow::Cow;

/// An object as the watcher sees it. Decoding it never fails, as that would fail the whole list.
#[derive(Clone, Debug)]
pub struct Wire<T> {
    /// Only the resourceVersion, which is all that the watcher reads.
    metadata: Box<ObjectMeta>,
    object: Result<Object<T>, String>,
}

impl<T: Watched> Wire<T> {
    pub fn into_object(self) -> Option<Object<T>> {
        let report = |cause: String| {
            tracing::warn!(resource = T::RESOURCE.plural, cause, "passing over an object without a name")
        };
        self.object.map_err(report).ok()
    }
}

impl<'de, T: Watched> Deserialize<'de> for Wire<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object: Result<Object<T>, String> = Object::decode(<&RawValue>::deserialize(deserializer)?.get());
        let resource_version = object.as_ref().ok().map(|object| object.version.0.to_string());
        Ok(Self { metadata: Box::new(ObjectMeta { resource_version, ..ObjectMeta::default() }), object })
    }
}

impl<T: Watched> kube::Resource for Wire<T> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        T::RESOURCE.plural.into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        T::RESOURCE.group.into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        T::RESOURCE.plural.into()
    }

    fn metadata_api() -> bool {
        T::RESOURCE.metadata_only
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
