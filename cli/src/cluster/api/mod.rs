//! The HTTP client for the API server.
//!
//! [`config`] works out the server and the user from the flags and the [`kubeconfig`].
//! [`credentials`] proves who we are, with [`plugin`] or [`oidc`] where the user needs one, and
//! [`transport`] makes connections with [`tls`] and through a [`proxy`].
//!
//! The [`client`] sends a request when the [`throttle`] lets it, and repeats it for as long as
//! [`retry`] allows. The outcome is a [`body`] or a [`failure`].

pub mod address;
pub mod backoff;
pub mod body;
pub mod client;
pub mod config;
mod credentials;
pub mod failure;
mod kubeconfig;
mod oidc;
mod plugin;
mod proxy;
mod readiness;
pub mod response;
pub mod retry;
mod throttle;
mod tls;
mod transport;
