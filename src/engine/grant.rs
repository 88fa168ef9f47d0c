//! The part of one memory limit that a poster may use in the turn that it is gathering.

use crate::store::keyspace::Headroom;

/// Commands draw on a grant of up to this size, so that the shards' statistics are seldom read.
pub const LARGEST_GRANT: i64 = 64 * 1024;
const AMPLE_GRANTS: i64 = 256;
/// One eviction step frees the limit divided by this, but no more than the largest quantum, which takes 50 µs.
const QUANTA: i64 = 512;
pub const LARGEST_QUANTUM: i64 = 16 * 1024;

#[derive(Clone, Copy, Default)]
pub struct Grant {
    left: i64,
    /// The bytes that this turn has been granted, and has posted eviction for.
    granted: i64,
    evicting: i64,
    /// The limit was far away when the grant was made.
    pub is_ample: bool,
}

pub enum Renewal {
    /// The command fits, if this many bytes are evicted ahead of it.
    Granted {
        to_evict: i64,
    },
    /// It may fit once the commands in flight have run.
    Later,
    TooLarge,
}

impl Grant {
    /// For keys that no limit applies to.
    pub const UNLIMITED: Self = Self {
        left: Headroom::UNLIMITED.free,
        granted: 0,
        evicting: 0,
        is_ample: false,
    };

    /// Takes a command's size from the grant, and says whether there was enough.
    #[inline(always)]
    pub fn draw(&mut self, bytes: usize) -> bool {
        let fits = bytes as i64 <= self.left;
        self.left -= if fits { bytes as i64 } else { 0 };
        fits
    }

    pub fn revoke(&mut self) {
        self.granted -= std::mem::take(&mut self.left);
    }

    pub fn end_turn(&mut self, keeps_rest: bool) {
        if !keeps_rest {
            self.left = 0;
        }
        self.granted = self.left;
        self.evicting = 0;
    }

    /// Asks for a command of this size, and a new grant. `elsewhere` is the size of the commands that other turns
    /// have in flight.
    pub fn renew(&mut self, bytes: i64, room: Headroom, elsewhere: i64, evicts: bool) -> Renewal {
        self.revoke();
        let mut spare = room.most - self.granted - elsewhere - bytes;
        if bytes > room.most {
            return Renewal::TooLarge;
        } else if spare < 0 {
            return Renewal::Later;
        }
        let mut to_evict = 0;
        if evicts {
            let free = room.free.max(0) + self.evicting - self.granted - bytes;
            if free < 0 {
                to_evict = (room.limit as i64 / QUANTA).min(LARGEST_QUANTUM).max(-free);
            }
            spare = spare.min(free + to_evict);
        }
        self.evicting += to_evict;
        self.is_ample = spare >= AMPLE_GRANTS * LARGEST_GRANT;
        self.left = spare.min(LARGEST_GRANT);
        self.granted += bytes + self.left;
        Renewal::Granted { to_evict }
    }
}
