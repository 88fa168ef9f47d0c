//! A command's arguments, borrowed from the buffer that they arrived in. Argument 0 is its name.

use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use crate::primitives::number::{parse_double, parse_int};
use crate::resp::{Error, Span};
use crate::store::keyspace::{Address, Hint, Key, Router};

/// Indexing past the end panics: check `len` first for anything that the arity does not promise.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    buffer: &'a [u8],
    spans: &'a [Span],
    router: &'a Router,
    /// The key that routing has already hashed, and its position.
    routed: (usize, Address, Hint),
}

impl<'a> Args<'a> {
    #[inline]
    pub fn new(buffer: &'a [u8], spans: &'a [Span], router: &'a Router) -> Self {
        Self {
            buffer,
            spans,
            router,
            routed: (usize::MAX, Address::default(), Hint::NONE),
        }
    }

    /// Arguments that are only read. Their keys would not hash to the server's shards.
    #[inline]
    pub fn unrouted(buffer: &'a [u8], spans: &'a [Span]) -> Self {
        static NO_ROUTER: LazyLock<Router> = LazyLock::new(|| Router::new(1, [0; 4]));
        Self::new(buffer, spans, &NO_ROUTER)
    }

    #[inline]
    pub fn with_routed_key(self, at: usize, address: Address, hint: Hint) -> Self {
        Self {
            routed: (at, address, hint),
            ..self
        }
    }

    /// Some of the arguments, numbered from 0 again.
    pub fn slice(&self, range: Range<usize>) -> Self {
        Self::new(self.buffer, &self.spans[range], self.router)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// The bytes from the first argument to the end of the last, which is about what storing them takes.
    #[inline(always)]
    pub fn extent(&self) -> usize {
        Span::extent(self.spans)
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> &'a [u8] {
        self.spans[at].of(self.buffer)
    }

    #[inline]
    pub fn optional(&self, at: usize) -> Option<&'a [u8]> {
        self.spans.get(at).map(|span| span.of(self.buffer))
    }

    /// Whether there is such an argument and it is this keyword, in any letter case.
    #[inline]
    pub fn is(&self, at: usize, keyword: &str) -> bool {
        self.optional(at)
            .is_some_and(|word| word.eq_ignore_ascii_case(keyword.as_bytes()))
    }

    #[inline(always)]
    pub fn key(&self, at: usize) -> Key<'a> {
        let name = self.get(at);
        let (address, hint) = match self.routed {
            (routed, address, hint) if routed == at => (address, hint),
            _ => (hash_apart(self.router, name), Hint::NONE),
        };
        Key {
            name,
            address,
            hint,
        }
    }

    /// Hashes a key, for routing.
    #[inline(always)]
    pub fn address(&self, at: usize) -> Address {
        self.router.key(self.get(at)).address
    }

    pub fn keys(
        &self,
        range: Range<usize>,
    ) -> impl ExactSizeIterator<Item = Key<'a>> + Clone + use<'a> {
        let args = *self;
        range.map(move |at| args.key(at))
    }

    /// A key that is not among the arguments. The command must reach all shards.
    pub fn other_key<'k>(&self, name: &'k [u8]) -> Key<'k> {
        self.router.key(name)
    }

    #[inline]
    pub fn int(&self, at: usize) -> Result<i64, Error> {
        int(self.get(at))
    }

    /// An integer within `range`, with Redis's general error for one outside it.
    pub fn int_within(&self, at: usize, range: RangeInclusive<i64>) -> Result<i64, Error> {
        let value = self.int(at)?;
        if !range.contains(&value) {
            let (min, max) = range.into_inner();
            return Err(
                format!("ERR value is out of range, value must between {min} and {max}").into(),
            );
        }
        Ok(value)
    }

    /// An integer of at least `min`; anything else, text too, gets `error`.
    #[inline]
    pub fn count(&self, at: usize, min: usize, error: Error) -> Result<usize, Error> {
        count(self.get(at), min, error)
    }

    #[inline]
    pub fn double(&self, at: usize) -> Result<f64, Error> {
        parse_double(self.get(at)).ok_or(Error::NOT_FLOAT)
    }

    /// A client's argument 0 as it would be without `rename-command`, in any letter case.
    #[inline]
    pub fn command(&self) -> &'a [u8] {
        super::Registry::real_name(self.get(0))
    }

    /// All the arguments, beginning with the command's name.
    #[inline]
    pub fn real_words(&self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::once_with(|| self.command()).chain(self.from(1))
    }

    /// Whether the argument at `at` is one of the `count` that come after this keyword.
    pub fn follows(&self, at: usize, keyword: &str, count: usize) -> bool {
        (at.saturating_sub(count).max(1)..at).any(|before| self.is(before, keyword))
    }

    pub fn router(&self) -> &'a Router {
        self.router
    }

    /// The error for a subcommand that was given arguments it cannot take.
    #[cold]
    pub fn subcommand_misuse(&self) -> Error {
        let advice = format!(
            "'. Try {} HELP.",
            String::from_utf8_lossy(self.get(0)).to_uppercase()
        );
        Error::quoting(
            "ERR unknown subcommand or wrong number of arguments for '",
            self.get(1),
            &advice,
        )
    }

    /// The arguments from `at` on.
    #[inline]
    pub fn from(
        &self,
        at: usize,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone + use<'a> {
        let buffer = self.buffer;
        self.spans[at..].iter().map(move |span| span.of(buffer))
    }

    /// The arguments from `at` on, two at a time. An odd one at the end is left out.
    #[inline]
    pub fn pairs(
        &self,
        at: usize,
    ) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone + use<'a> {
        let buffer = self.buffer;
        let (pairs, _) = self.spans[at..].as_chunks();
        pairs
            .iter()
            .map(move |[first, second]| (first.of(buffer), second.of(buffer)))
    }

    /// A cursor over the arguments from `at` on.
    #[inline]
    pub fn options(&self, at: usize) -> Options<'a> {
        Options { args: *self, at }
    }
}

/// Reads options one after another. A missing value is a syntax error.
///
/// ```text
/// let mut options = args.options(2);
/// while let Some(option) = options.keyword() {
///     match &*option {
///         b"COUNT" => count = options.int()?,
///         _ => return Err(Error::SYNTAX),
///     }
/// }
/// ```
pub struct Options<'a> {
    args: Args<'a>,
    at: usize,
}

impl<'a> Options<'a> {
    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword> {
        self.value().ok().map(Keyword::new)
    }

    #[inline]
    pub fn value(&mut self) -> Result<&'a [u8], Error> {
        let value = self.args.optional(self.at).ok_or(Error::SYNTAX)?;
        self.at += 1;
        Ok(value)
    }

    #[inline]
    pub fn int(&mut self) -> Result<i64, Error> {
        int(self.value()?)
    }

    /// See [`Args::int_within`].
    pub fn int_within(&mut self, range: RangeInclusive<i64>) -> Result<i64, Error> {
        self.value()?;
        self.args.int_within(self.at - 1, range)
    }

    /// See [`Args::count`].
    pub fn count(&mut self, min: usize, error: Error) -> Result<usize, Error> {
        count(self.value()?, min, error)
    }

    /// The argument that was read last, as the client wrote it.
    pub fn last(&self) -> &'a [u8] {
        self.args.get(self.at - 1)
    }

    /// The position of the next argument.
    #[inline]
    pub fn position(&self) -> usize {
        self.at
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.args.len().saturating_sub(self.at)
    }
}

/// A word in upper case, to `match` on. One too long to be a keyword reads as empty.
pub struct Keyword {
    bytes: [u8; 23],
    len: u8,
}

impl Keyword {
    #[inline]
    pub fn new(word: &[u8]) -> Self {
        let mut bytes = [0; 23];
        let word = if word.len() <= bytes.len() { word } else { b"" };
        bytes
            .iter_mut()
            .zip(word)
            .for_each(|(upper, byte)| *upper = byte.to_ascii_uppercase());
        Self {
            bytes,
            len: word.len() as u8,
        }
    }
}

impl std::ops::Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// Hashes a key that routing did not hash. It is not inlined because most handlers only use the key that was
/// routed.
#[inline(never)]
fn hash_apart(router: &Router, name: &[u8]) -> Address {
    router.key(name).address
}

#[inline]
fn int(text: &[u8]) -> Result<i64, Error> {
    parse_int(text).ok_or(Error::NOT_INTEGER)
}

#[inline]
fn count(text: &[u8], min: usize, error: Error) -> Result<usize, Error> {
    let count = parse_int(text).and_then(|value| usize::try_from(value).ok());
    count.filter(|&count| count >= min).ok_or(error)
}
