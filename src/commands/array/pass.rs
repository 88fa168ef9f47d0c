//! A pass over the elements of a span that replies only at its end. A long one goes on in slices, over the array as
//! it was, while other commands use the shard.

use std::ops::ControlFlow;

use crate::resp::{Encoder, Outcome, Reply};
use crate::store::keyspace::{Db, Key};
use crate::store::types::Collection;
use crate::store::types::array::{Array, Span};
use crate::store::types::packed::Strings;

/// About 100 µs of work, counted in the bytes of values. Each element counts for some more.
const SLICE_BYTES: usize = 256 * 1024;
const ELEMENT_BYTES: usize = 32;

pub trait Pass: Send + Sync + 'static {
    /// How many times over each value is read.
    fn cost(&self) -> usize {
        1
    }

    /// Deals with one slice's values all at once, if that is quicker than visiting them. Says whether it did.
    fn skim(&mut self, _values: Strings) -> bool {
        false
    }

    fn visit(&mut self, index: u64, value: &[u8]) -> ControlFlow<()>;

    /// Writes the reply, or its header. Returns how many items must follow.
    fn begin_reply(&self, out: &mut Encoder) -> usize;

    fn write_item(&self, _out: &mut Encoder, _array: &Array, _item: usize) {}
}

/// `choose` gives the span, if the array exists.
pub fn run(
    db: &mut Db,
    key: Key,
    reply: Reply,
    choose: impl FnOnce(&Array) -> Span,
    mut pass: impl Pass,
) -> Outcome {
    let slicing = db.slicing();
    let mut out = reply.encoder();
    let Some(array) = db.get::<Array>(key)? else {
        pass.begin_reply(&mut out);
        return out.done();
    };
    let whole = choose(array);
    let mut rest = advance(&mut pass, array, whole);
    if rest.is_some() && slicing.applies(array.count(whole, usize::MAX), array.len()) {
        let array = array.clone();
        return db.reply_in_slices(out, |mut out| async move {
            while let Some(span) = rest {
                out.wait().await;
                rest = advance(&mut pass, &array, span);
            }
            let items = pass.begin_reply(&mut out.encoder());
            let write = |out: &mut Encoder, item| pass.write_item(out, &array, item);
            out.write_all(0..items, items, write).await;
        });
    }
    while let Some(span) = rest {
        rest = advance(&mut pass, array, span);
    }
    (0..pass.begin_reply(&mut out)).for_each(|item| pass.write_item(&mut out, array, item));
    out.done()
}

/// Does one slice of a pass, and returns what is left of the span.
fn advance(pass: &mut impl Pass, array: &Array, span: Span) -> Option<Span> {
    let mut bytes_left = SLICE_BYTES / pass.cost();
    let mut is_spent = |bytes| {
        bytes_left = bytes_left.saturating_sub(bytes);
        bytes_left == 0
    };
    for (part, values) in array.parts(span) {
        let bytes = values.len() * ELEMENT_BYTES + values.arrays().1.len();
        if pass.skim(values) {
            match is_spent(bytes) {
                true => return Some(span.after(part.last())),
                false => continue,
            }
        }
        for (index, value) in array.elements(part) {
            pass.visit(index, value).continue_value()?;
            if is_spent(ELEMENT_BYTES + value.len()) {
                return Some(span.after(index));
            }
        }
    }
    None
}
