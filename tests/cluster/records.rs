//! The record of a rollout, `serin report`, a silent controller, and `serin wait --image`.
