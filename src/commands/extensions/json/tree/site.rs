//! Changes one value within packed bytes, without unpacking the containers round it.

use std::ops::{Deref, Range};
use std::sync::Arc;

use smallvec::SmallVec;

use super::packed::{self, HEADER, MOST_BYTES};
use super::{Key, Node, Value};

/// The bytes of a packed node, or of a run.
pub(super) trait Block: Deref<Target = [u8]> + for<'b> From<&'b [u8]> {
    /// Copies the bytes first if a snapshot shares them.
    fn to_mut(&mut self) -> &mut [u8];
}

impl Block for Box<[u8]> {
    fn to_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl Block for Arc<[u8]> {
    fn to_mut(&mut self) -> &mut [u8] {
        Self::make_mut(self)
    }
}

/// Where a value lies in a packed node or a run.
pub(super) struct Site {
    value: Range<usize>,
    /// The containers that hold it, whose headers give their lengths.
    containers: SmallVec<[Range<usize>; 4]>,
}

impl Site {
    /// Follows the steps from `start`, which is a value within `bytes`.
    #[inline]
    pub fn find(bytes: &[u8], mut start: &[u8], steps: &[Key]) -> Option<Self> {
        let range_of = |part: &[u8]| {
            let offset = part.as_ptr().addr() - bytes.as_ptr().addr();
            offset..offset + part.len()
        };
        let mut containers = SmallVec::new();
        for key in steps {
            containers.push(range_of(start));
            let (_, Value::Packed(child)) = Value::Packed(start).child(key)? else {
                unreachable!("a packed value holds only packed ones");
            };
            start = child;
        }
        let value = range_of(start);
        Some(Self { value, containers })
    }

    /// Changes the value. If the block has no room for the new one, it stays as it is and that is returned.
    #[inline]
    pub fn edit(&self, block: &mut impl Block, change: &mut dyn FnMut(&mut Node)) -> Option<Node> {
        let mut node = Node::Packed(block[self.value.clone()].into());
        change(&mut node);
        match &node {
            Node::Packed(new) if new.len() == self.value.len() => {
                block.to_mut()[self.value.clone()].copy_from_slice(new);
            }
            Node::Packed(new) if let Some(bytes) = self.rewritten(block, new) => *block = bytes,
            _ => return Some(node),
        }
        None
    }

    /// The bytes with another value here, unless they would be too long to stay packed.
    #[inline]
    fn rewritten<T: Block>(&self, bytes: &[u8], value: &[u8]) -> Option<T> {
        let (start, end) = (self.value.start, self.value.start + value.len());
        let mut buffer = [0; MOST_BYTES];
        let new = buffer.get_mut(..bytes.len() - self.value.len() + value.len())?;
        new[..start].copy_from_slice(&bytes[..start]);
        new[start..end].copy_from_slice(value);
        new[end..].copy_from_slice(&bytes[self.value.end..]);
        for container in &self.containers {
            let len = container.len() - HEADER - self.value.len() + value.len();
            let header = packed::header(bytes[container.start], len);
            new[container.start..][..HEADER].copy_from_slice(&header);
        }
        Some(T::from(new))
    }
}
