//! The numbers that stand for owners in frames and in split code.

use coro_analysis::{Certificate, Owner};
use xir_core::Token;
use xir_core::entity::SecondaryMap;

/// Numbers for owners: 0 for `entry`, then the tokens that suspend, then those that only transfers enter.
#[derive(Clone, Debug)]
pub struct Numbers {
    numbers: SecondaryMap<Token, u32>,
    /// The tokens whose suspension can run, from number 1.
    pub suspending: Vec<Token>,
}

impl Numbers {
    /// Numbers the owners of `certificate`.
    pub fn new(certificate: &Certificate) -> Self {
        let tokens = certificate.owners().filter_map(|owner| match owner {
            Owner::Entry => None,
            Owner::Token(token) => Some(token),
        });
        let (suspending, entered): (Vec<_>, Vec<_>) = tokens.partition(|&token| certificate.suspends(token));
        let numbers = suspending.iter().chain(&entered).copied().zip(1..).collect();
        Self { numbers, suspending }
    }

    /// The number of `token`.
    pub fn token(&self, token: Token) -> u32 {
        self.numbers[token]
    }

    /// The number of `owner`.
    pub fn owner(&self, owner: Owner) -> u32 {
        match owner {
            Owner::Entry => 0,
            Owner::Token(token) => self.token(token),
        }
    }
}
