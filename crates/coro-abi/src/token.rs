//! What the host sees at one token.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xir_core::{Access, Lifetime, Scalar};

use crate::Field;

/// A token at which an instance can wait.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenInfo {
    pub(crate) name: String,
    pub(crate) exports: Vec<Export>,
    pub(crate) extensions: Vec<Extension>,
    pub(crate) live: Vec<Range<u32>>,
}

impl TokenInfo {
    /// The token `name`, with its [`live_bits`](Self::live_bits).
    #[doc(hidden)]
    pub fn new(
        name: String,
        exports: Vec<Export>,
        extensions: Vec<Extension>,
        live: Vec<Range<u32>>,
    ) -> Self {
        Self { name, exports, extensions, live }
    }

    /// Its name in the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its exports, as declared.
    #[inline]
    pub fn exports(&self) -> &[Export] {
        &self.exports
    }

    /// The export called `name`.
    pub fn export(&self, name: &str) -> Option<&Field> {
        self.exports.iter().find(|export| export.name == name).map(Export::field)
    }

    /// The Extensions that the host runs on the frame: `queued` ones, then `resumed` ones, each as declared.
    #[inline]
    pub fn extensions(&self) -> &[Extension] {
        &self.extensions
    }

    /// The first of them that is called `name`.
    pub fn extension(&self, name: &str) -> Option<&Extension> {
        self.extensions.iter().find(|ext| ext.name == name)
    }

    /// The bits of a bare frame that may matter while it waits here, ascending. Bit `n` is `1 << n % 8` of
    /// byte `n / 8`.
    pub fn live_bits(&self) -> &[Range<u32>] {
        &self.live
    }
}

/// A value that the host can read from a waiting frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    pub(crate) name: String,
    pub(crate) field: Field,
}

impl Export {
    /// The export `name`, which is in `field`.
    #[doc(hidden)]
    pub fn new(name: String, field: Field) -> Self {
        Self { name, field }
    }

    /// Its name in the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it is.
    #[inline]
    pub fn field(&self) -> &Field {
        &self.field
    }
}

/// A `queued` or `resumed` Extension.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extension {
    pub(crate) name: String,
    pub(crate) lifetime: Lifetime,
    pub(crate) bindings: Vec<Binding>,
}

impl Extension {
    /// The Extension whose handler is `name`.
    #[doc(hidden)]
    pub fn new(name: String, lifetime: Lifetime, bindings: Vec<Binding>) -> Self {
        Self { name, lifetime, bindings }
    }

    /// The handler's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When it runs.
    #[inline]
    pub fn lifetime(&self) -> Lifetime {
        self.lifetime
    }

    /// What it runs on, as declared. Two bindings may be one field.
    #[inline]
    pub fn bindings(&self) -> &[Binding] {
        &self.bindings
    }
}

/// One binding of an [`Extension`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub(crate) access: Access,
    pub(crate) field: Field,
}

impl Binding {
    /// A binding that is in `field`.
    #[doc(hidden)]
    pub fn new(access: Access, field: Field) -> Self {
        Self { access, field }
    }

    /// What the handler may do with it.
    #[inline]
    pub fn access(&self) -> Access {
        self.access
    }

    /// Where it is.
    #[inline]
    pub fn field(&self) -> &Field {
        &self.field
    }
}

/// A `boundary` Extension, which split code calls as an extern. The extern takes the bindings that the
/// handler reads and returns those that it writes, each in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boundary {
    pub(crate) symbol: String,
    pub(crate) name: String,
    pub(crate) token: u32,
    pub(crate) bindings: Vec<(Access, Scalar)>,
}

impl Boundary {
    /// The handler `name` of `token`, called as the extern `symbol`.
    #[doc(hidden)]
    pub fn new(symbol: String, name: String, token: u32, bindings: Vec<(Access, Scalar)>) -> Self {
        Self { symbol, name, token, bindings }
    }

    /// The extern's name in the split module.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The handler's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of the token that it runs before.
    pub fn token(&self) -> u32 {
        self.token
    }

    /// Its bindings, as declared.
    pub fn bindings(&self) -> &[(Access, Scalar)] {
        &self.bindings
    }
}
