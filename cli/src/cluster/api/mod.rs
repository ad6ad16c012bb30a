//! The HTTP client for the API server.
//!
//! [`config`] reads the kubeconfig, and [`credentials`] proves who we are. The [`client`] sends a
//! request through the [`transport`], and repeats it for as long as [`retry`] allows. The outcome
//! is a [`body`] or a [`failure`].

pub mod address;
pub mod backoff;
pub mod body;
pub mod client;
pub mod config;
mod credentials;
pub mod failure;
pub mod retry;
mod transport;
