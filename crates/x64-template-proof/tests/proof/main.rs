//! The acceptance gates of the proof.
//!
//! | Gate | Module |
//! |---|---|
//! | 1. deterministic, and sealed to its predecessors | `snapshots` |
//! | 2. every site and transition exactly once; 3. the lanes survive | `coverage` |
//! | 4. every kind of schedule refines its snapshot | `schedules` |
//! | 5. mutations fail, even when resealed | `mutations`, `limits` |
//! | 6. the public boundary | `evidence`, and `the_project_passes` of the audit |
//! | 7. the encoder is policy 1.4.0, and agrees without being fed | `encoder` |

mod coverage;
mod encoder;
mod evidence;
mod limits;
mod mutations;
mod schedules;
mod snapshots;
mod stages;
