//! Asks the API server who a caller is, and whether they may read a path.

use super::{Client, Resource};
use crate::core::{engine::Failure, model::Key};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use serde::Deserialize;
use std::collections::BTreeMap;

const TOKEN_REVIEWS: Resource = Resource::new("authentication.k8s.io", "tokenreviews");
const ACCESS_REVIEWS: Resource = Resource::new("authorization.k8s.io", "subjectaccessreviews");
const CONFIG_MAPS: Resource = Resource::new("", "configmaps");

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Caller {
    pub name: String,
    pub groups: Vec<String>,
    pub uid: Option<String>,
    pub extra: Option<BTreeMap<String, Vec<String>>>,
}

impl Caller {
    pub fn anonymous() -> Self {
        Self {
            name: "system:anonymous".into(),
            groups: vec!["system:unauthenticated".into()],
            ..Self::default()
        }
    }
}

pub struct Reviewer {
    pub authentication: Client,
    pub authorization: Client,
}

impl Reviewer {
    /// Returns `None` for a token that is not valid.
    pub async fn identify(&self, token: &str) -> Result<Option<Caller>, Failure> {
        let review = TokenReview {
            spec: TokenReviewSpec {
                token: Some(token.into()),
                audiences: None,
            },
            ..TokenReview::default()
        };
        let reply: Result<TokenReview, Failure> = self.authentication.call(TOKEN_REVIEWS.create("", &review)).await;
        let reply = reply.map_err(|failure| without_token(failure, token))?;
        let user = reply
            .status
            .filter(|status| status.authenticated == Some(true))
            .and_then(|status| status.user);
        Ok(user.map(|user| Caller {
            name: user.username.unwrap_or_default(),
            groups: user.groups.unwrap_or_default(),
            uid: user.uid,
            extra: user.extra,
        }))
    }

    /// Returns the settings by which the API server identifies callers by certificate. The keys are its flags.
    pub async fn published_authentication(&self) -> Result<BTreeMap<String, String>, Failure> {
        #[derive(Deserialize)]
        struct ConfigMap {
            #[serde(default)]
            data: BTreeMap<String, String>,
        }
        let key = Key::new("kube-system", "extension-apiserver-authentication");
        self.authentication
            .call(CONFIG_MAPS.get(&key))
            .await
            .map(|map: ConfigMap| map.data)
    }

    pub async fn may_get(&self, caller: &Caller, path: &str) -> Result<bool, Failure> {
        let Caller {
            name,
            groups,
            uid,
            extra,
        } = caller.clone();
        let spec = SubjectAccessReviewSpec {
            user: Some(name),
            groups: Some(groups),
            uid,
            extra,
            non_resource_attributes: Some(NonResourceAttributes {
                path: Some(path.into()),
                verb: Some("get".into()),
            }),
            resource_attributes: None,
        };
        let review = SubjectAccessReview {
            spec,
            ..SubjectAccessReview::default()
        };
        let reply: SubjectAccessReview = self.authorization.call(ACCESS_REVIEWS.create("", &review)).await?;
        Ok(reply.status.is_some_and(|status| status.allowed))
    }
}

/// An error may quote the request, perhaps cut short, so the message ends where the token would begin.
fn without_token(mut failure: Failure, token: &str) -> Failure {
    let beginning = &token[..token.floor_char_boundary(16)];
    if let Some(position) = failure.message.find(beginning) {
        failure.message.truncate(position);
    }
    failure
}
