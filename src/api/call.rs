//! Requests, each with the words that name it in an error. kube builds the URLs.

use super::{Encoding, wire};
use crate::core::{
    engine::{Failure, FailureKind},
    model::{Key, Manifest, Version},
};
use bytes::Bytes;
use http::{
    HeaderValue,
    header::{ACCEPT, CONTENT_TYPE},
};
use kube::core::{
    Request,
    params::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchParams},
    request::Error,
};
use serde::Serialize;

pub struct Call {
    /// Reads like `list services`.
    pub action: String,
    /// A request that could not be built fails when it is sent.
    pub request: Result<http::Request<Vec<u8>>, Error>,
}

impl Call {
    /// JSON stays acceptable, for a proxy that speaks nothing else.
    pub(super) fn accepting(mut self, encoding: Encoding) -> Self {
        if let (Encoding::Protobuf, Ok(request)) = (encoding, &mut self.request) {
            let json = request
                .headers()
                .get(ACCEPT)
                .and_then(|value| value.to_str().ok())
                .unwrap_or(wire::JSON);
            let both = HeaderValue::try_from(format!("{},{json}", json.replace(wire::JSON, wire::PROTOBUF)));
            request.headers_mut().extend(both.ok().map(|both| (ACCEPT, both)));
        }
        self
    }

    pub(super) fn into_parts(self) -> Result<(String, http::Request<Bytes>), Failure> {
        match self.request {
            Ok(request) => Ok((self.action, request.map(Bytes::from))),
            Err(error) => Err(Failure::new(
                FailureKind::Refused,
                format!("cannot {}: {error}", self.action),
            )),
        }
    }
}

/// A resource of version `v1`.
#[derive(Clone, Copy)]
pub struct Resource {
    pub group: &'static str,
    pub plural: &'static str,
    pub metadata_only: bool,
    /// Creates and updates are admitted, but not stored.
    pub dry_run: bool,
}

impl Resource {
    pub const fn new(group: &'static str, plural: &'static str) -> Self {
        Self {
            group,
            plural,
            metadata_only: false,
            dry_run: false,
        }
    }

    pub fn get(self, key: &Key) -> Call {
        self.call("get", key.namespace(), |url| url.get(key.name(), &GetParams::default()))
    }

    pub fn list(self, namespace: Option<&str>, parameters: &ListParams) -> Call {
        let list = if self.metadata_only {
            Request::list_metadata
        } else {
            Request::list
        };
        self.call("list", namespace.unwrap_or_default(), |url| list(url, parameters))
    }

    pub fn watch(self, namespace: Option<&str>, parameters: &WatchParams, from: Version) -> Call {
        let watch = if self.metadata_only {
            Request::watch_metadata
        } else {
            Request::watch
        };
        self.call("watch", namespace.unwrap_or_default(), |url| {
            watch(url, parameters, &from.0.to_string())
        })
    }

    /// The namespace is empty for a cluster-scoped object, as in a [`Key`].
    pub fn create(self, namespace: &str, object: &impl Serialize) -> Call {
        self.call("create", namespace, |url| {
            url.create(&self.post_parameters(), json(object)?)
        })
    }

    pub fn update(self, key: &Key, object: &impl Serialize) -> Call {
        self.call("update", key.namespace(), |url| {
            url.replace(key.name(), &self.post_parameters(), json(object)?)
        })
    }

    /// Creates the slice, or replaces the one with this name if it `exists`.
    pub(super) fn put_slice(self, key: &Key, exists: bool, manifest: Manifest<'_>, encoding: Encoding) -> Call {
        self.call(if exists { "update" } else { "create" }, key.namespace(), |url| {
            let (media_type, body) = match encoding {
                Encoding::Json => (wire::JSON, json(&manifest)?),
                Encoding::Protobuf => (wire::PROTOBUF, wire::seal(manifest)),
            };
            let parameters = self.post_parameters();
            let mut request = if exists {
                url.replace(key.name(), &parameters, body)
            } else {
                url.create(&parameters, body)
            }?;
            request
                .headers_mut()
                .insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
            Ok(request)
        })
    }

    pub fn merge_patch(self, key: &Key, patch: &impl Serialize) -> Call {
        self.call("patch", key.namespace(), |url| {
            url.patch(key.name(), &PatchParams::default(), &Patch::Merge(patch))
        })
    }

    pub fn delete(self, key: &Key, preconditions: Preconditions) -> Call {
        let parameters = DeleteParams::default().preconditions(preconditions);
        self.call("delete", key.namespace(), |url| url.delete(key.name(), &parameters))
    }

    fn post_parameters(self) -> PostParams {
        PostParams {
            dry_run: self.dry_run,
            ..PostParams::default()
        }
    }

    fn call(
        self,
        verb: &str,
        namespace: &str,
        build: impl FnOnce(&Request) -> Result<http::Request<Vec<u8>>, Error>,
    ) -> Call {
        let root = if self.group.is_empty() { "/api" } else { "/apis/" };
        let scope = if namespace.is_empty() { "" } else { "/namespaces/" };
        let url = Request::new(format!("{root}{}/v1{scope}{namespace}/{}", self.group, self.plural));
        Call {
            action: format!("{verb} {}", self.plural),
            request: build(&url),
        }
    }
}

fn json(object: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(object).map_err(Error::SerializeBody)
}
