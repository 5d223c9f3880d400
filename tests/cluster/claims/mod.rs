//! Adopting and releasing Services beside the real built-in.
