//! Takes the lanes' replies back into program order.

use super::{Delivery, Plan, Slot};
use crate::engine::step::{Errand, Step};
use crate::number::parse_int;
use crate::resp::{Encoder, Protocol};

impl Plan {
    /// Appends to `out` the replies that are left of the steps before `end`, and the rest of a reply
    /// that `end` falls within.
    pub fn merge_up_to(&mut self, mut end: usize, out: &mut Vec<u8>) {
        let is_later_piece = |step: &Step| step.source.tag.is_later_piece();
        while end > self.merged
            && (self.slots[end - 1].delivery == Delivery::Part
                || self.steps.get(end).is_some_and(is_later_piece))
        {
            end += 1;
        }
        let rendezvous = self.rendezvous_lane() as u16;
        let mut sum = 0;
        while self.merged < end {
            let slot = self.slots[self.merged];
            // Elsewhere runs are short, and looking for their ends costs more than it saves.
            let is_alike = |next: &&Slot| {
                slot.lane == rendezvous && **next == slot && slot.delivery != Delivery::Verdict
            };
            let run = 1 + self.slots[self.merged + 1..end]
                .iter()
                .take_while(is_alike)
                .count();
            self.merged += run;
            let output = self.lanes[usize::from(slot.lane)].output();
            match slot.delivery {
                Delivery::Send | Delivery::Push | Delivery::Part => {
                    output.take_into(run, out, &mut self.loans)
                }
                Delivery::Discard => _ = output.take(run),
                Delivery::Nothing => {}
                Delivery::Verdict => self.merge_verdict(out),
                Delivery::Add | Delivery::SendSum => {
                    for _ in 0..run {
                        let integer = parse_int(output.take(1)[1..].trim_ascii_end());
                        sum += integer.expect("summed pieces reply with integers");
                    }
                    if slot.delivery == Delivery::SendSum {
                        Encoder::new(out, Protocol::Resp2).int(std::mem::take(&mut sum));
                    }
                }
            }
        }
    }

    fn merge_verdict(&mut self, out: &mut Vec<u8>) {
        let rendezvous = self.rendezvous_lane();
        let verdict = self.lanes[rendezvous].output().take(1);
        out.extend_from_slice(verdict);
        if matches!(verdict, b"*-1\r\n" | b"_\r\n" | [b'-', ..])
            && let Some(&Errand::Begin { end, .. }) = self.errand(self.merged as u32 - 1)
        {
            self.discard(self.merged..end as usize);
        }
    }
}
