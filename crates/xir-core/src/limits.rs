//! The limits on a module. Past one, the module is refused with a message that names it.

/// Bytes of XIR text or of a capture.
pub const FILE_BYTES: u64 = 768 << 20;

/// Levels of aggregates in one type.
pub const TYPE_NESTING: u32 = 128;

/// Bytes in any type. Offsets then fit a signed 32-bit displacement.
pub const TYPE_BYTES: u32 = 1 << 30;

/// Scalars and aggregates that one type spells out in text. A capture can share the parts of a type;
/// this keeps printing it in proportion.
pub const TYPE_PARTS: u32 = 1 << 20;

/// Bytes in one `alloca`.
pub const SLOT_BYTES: u32 = 128 << 20;

/// Bytes in all the `alloca`s of one function.
pub const LOCAL_BYTES: u32 = 1 << 30;

/// The fewest bytes that a host gives an arena. Code may reach these without a check.
pub const ARENA_MIN_BYTES: u32 = 4096;

/// The most bytes of an arena that a program uses, so that an offset into it fits 32 bits.
pub const ARENA_BYTES: u32 = u32::MAX;
