//! The ways in which two replies can agree. However loose the way, an error must match to the letter.

use std::mem::discriminant;

use support::Value;

#[derive(Clone, Copy, Default)]
pub enum Compare {
    #[default]
    Exact,
    /// The same elements in any order.
    Unordered,
    /// The same pairs in any order, be they a map, nested arrays or RESP2's flat array.
    UnorderedPairs,
    /// The same types and lengths of aggregates throughout, for random or clock-dependent replies.
    Shape,
    /// The same outermost type, for replies that describe the server itself.
    Type,
    /// Positive integers, at any depth, may be this far apart. All else is exact.
    Within(u64),
    /// Equal once this function has reduced each to what matters.
    Reduced(fn(&Value) -> Value),
}

/// The servers read their clocks at different moments, and either may stall on a busy machine.
pub const NEAR_SECONDS: Compare = Compare::Within(10);
pub const NEAR_MILLIS: Compare = Compare::Within(10_000);

impl Compare {
    pub fn agree(self, ours: &Value, theirs: &Value) -> bool {
        if ours == theirs {
            return true;
        }
        if !same_type(ours, theirs) {
            return false;
        }
        match self {
            Self::Exact => false,
            Self::Unordered => same_groups(ours, theirs, 1),
            Self::UnorderedPairs => same_groups(ours, theirs, pair_width(theirs)),
            Self::Shape => leaves_agree(ours, theirs, &same_type),
            Self::Type => true,
            Self::Within(distance) => {
                leaves_agree(ours, theirs, &|ours, theirs| match (ours, theirs) {
                    (Value::Int(a @ 1..), Value::Int(b @ 1..)) => a.abs_diff(*b) <= distance,
                    _ => ours == theirs,
                })
            }
            Self::Reduced(reduce) => reduce(ours) == reduce(theirs),
        }
    }
}

/// Each error is a type of its own.
fn same_type(ours: &Value, theirs: &Value) -> bool {
    discriminant(ours) == discriminant(theirs) && (!ours.is_error() || ours == theirs)
}

/// The elements of an aggregate, with a map's keys and values in turn.
fn elements(value: &Value) -> Option<Vec<&Value>> {
    match value {
        Value::Map(pairs) => Some(pairs.iter().flat_map(|(key, value)| [key, value]).collect()),
        _ => Some(value.as_items()?.iter().collect()),
    }
}

/// How many elements make a pair.
fn pair_width(value: &Value) -> usize {
    match value.as_items() {
        Some([Value::Array(_), ..]) => 1,
        _ => 2,
    }
}

fn same_groups(ours: &Value, theirs: &Value, width: usize) -> bool {
    let (Some(ours), Some(theirs)) = (elements(ours), elements(theirs)) else {
        return false;
    };
    let [ours, theirs] = [&ours, &theirs].map(|elements| {
        let mut groups: Vec<_> = elements.chunks(width).collect();
        groups.sort();
        groups
    });
    ours == theirs
}

fn leaves_agree(ours: &Value, theirs: &Value, agree: &dyn Fn(&Value, &Value) -> bool) -> bool {
    let (Some(our_elements), Some(their_elements)) = (elements(ours), elements(theirs)) else {
        return agree(ours, theirs);
    };
    let mut pairs = our_elements.iter().zip(&their_elements);
    same_type(ours, theirs)
        && our_elements.len() == their_elements.len()
        && pairs.all(|(ours, theirs)| leaves_agree(ours, theirs, agree))
}
