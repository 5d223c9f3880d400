//! How the API server is reached: kubeconfig, credentials, TLS and proxies.

pub mod connector;
pub mod credentials;
pub mod kubeconfig;
