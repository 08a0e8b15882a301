//! XIR.
