//! The arguments and the reply that SCAN, HSCAN, SSCAN and ZSCAN share.

use crate::catalog::{Args, Options};
use crate::primitives::glob;
use crate::resp::{Encoder, Error, Outcome, Reply};

pub struct ScanOptions<'a> {
    pub count: usize,
    pattern: Option<&'a [u8]>,
}

impl<'a> ScanOptions<'a> {
    pub fn cursor(text: &[u8]) -> Result<u64, Error> {
        let cursor = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        cursor.ok_or(Error::new("ERR invalid cursor"))
    }

    /// Reads the value of COUNT.
    pub fn count(options: &mut Options) -> Result<usize, Error> {
        let given = usize::try_from(options.int()?).ok();
        given.filter(|&count| count > 0).ok_or(Error::SYNTAX)
    }

    /// Reads the options from `at` on. `other` gets each keyword but MATCH and COUNT, in upper
    /// case, and says whether the command takes it.
    pub fn parse(
        args: &Args<'a>,
        at: usize,
        mut other: impl FnMut(&[u8], &mut Options<'a>) -> Result<bool, Error>,
    ) -> Result<Self, Error> {
        let mut count = 10;
        let mut pattern = None;
        let mut options = args.options(at);
        while let Some(option) = options.keyword() {
            match &*option {
                b"COUNT" => count = Self::count(&mut options)?,
                b"MATCH" => pattern = Some(options.value()?).filter(|pattern| pattern != b"*"),
                keyword if other(keyword, &mut options)? => {}
                b"NOVALUES" => {
                    return Err(Error::new("ERR NOVALUES option can only be used in HSCAN"));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(Self { count, pattern })
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern
            .is_none_or(|pattern| glob::matches(pattern, name))
    }
}

/// `scan` writes the items, and returns the next cursor and how many items it wrote.
pub fn reply_with_page(reply: Reply, scan: impl FnOnce(&mut Encoder) -> (u64, usize)) -> Outcome {
    let cursor = std::cell::Cell::new(0);
    let mut out = reply.array(2);
    out.counted(
        |out, count| {
            out.bulk_int(cursor.get());
            out.array(count);
        },
        |items| {
            let (next, count) = scan(items);
            cursor.set(next);
            count
        },
    );
    out.done()
}
