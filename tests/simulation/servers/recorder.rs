//! Records what a real worker does, for the model to check afterwards. It knows nothing of what commands mean.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use shardine::engine::Poster;
use shardine::primitives::time::Sequence;
use shardine::runtime::worker::{Connection, TurnObserver};
use shardine::session::{Session, Share};
use shardine::state::clients::Client;
use support::Value;

use super::coverage::Event;
use super::crew::Crew;
use super::fibers::{one_in, tick};
use super::platform::{Simulated, SimulatedStream};
use super::record::{Action, Place, Turn};

/// What is known of a turn before it is committed.
#[derive(Default)]
struct Draft {
    /// Its parts, each with its steps.
    parts: Vec<(Range<usize>, Vec<Action>)>,
    posted_at: u64,
    /// What the clock said when it took its place in the order.
    reading: Option<u64>,
    /// The closed clients that it removes from the shards.
    departing: Vec<(usize, Arc<Client>)>,
}

pub struct Recorder {
    crew: Rc<Crew>,
    /// The turn that is being gathered.
    current: Draft,
    /// The turns that have been posted, by their sequence numbers.
    posted: Vec<(Sequence, Draft)>,
    /// The first step of the share that is being gathered.
    first_step: usize,
    /// Closed clients that have left something on the shards, with the numbers of their transcripts.
    closed: Vec<(usize, Arc<Client>)>,
}

impl TurnObserver<Simulated> for Simulated {
    fn before_gather(
        &mut self,
        connection: &Connection<Self>,
        poster: &mut Poster,
        now_micros: u64,
    ) {
        let recorder = &mut self.recorder;
        recorder.first_step = poster.turn().0.plan.len();
        if let Some(index) = connection.stream.transcript
            && connection.session.due() <= now_micros / 1000
        {
            recorder
                .current
                .parts
                .push((0..0, vec![Action::Timer(index)]));
        }
    }

    fn after_gather(&mut self, connection: &Connection<Self>, share: &Share) {
        let recorder = &mut self.recorder;
        if let Some(index) = connection.stream.transcript {
            let transcript = &mut recorder.crew.record.borrow_mut().transcripts[index];
            let commands = transcript.untaken.drain(..share.commands as usize);
            let actions = commands.map(|command| Action::Run(index, command));
            let steps = recorder.first_step..recorder.first_step + share.steps();
            recorder.current.parts.push((steps, actions.collect()));
        }
    }

    fn before_departure(&mut self, session: &Session) {
        let recorder = &mut self.recorder;
        let is_its_own = |(_, client): &mut (usize, Arc<Client>)| client.id == session.client.id;
        for (index, client) in recorder.closed.extract_if(.., is_its_own) {
            recorder
                .current
                .parts
                .push((0..0, vec![Action::Leave(index)]));
            recorder.current.departing.push((index, client));
        }
    }

    fn before_post(&mut self, poster: &mut Poster) {
        let recorder = &mut self.recorder;
        // A turn of background work has no commands, but may evict.
        if recorder.current.parts.is_empty() {
            recorder
                .current
                .parts
                .push((0..poster.turn().0.plan.len(), Vec::new()));
        }
        recorder.crew.unfinished.update(|count| count + 1);
        recorder.current.posted_at = tick();
    }

    fn on_ordered(&mut self, now_micros: u64) {
        self.recorder.current.posted_at = tick();
        self.recorder.current.reading = Some(now_micros);
    }

    fn after_post(&mut self, poster: &Poster) {
        let draft = std::mem::take(&mut self.recorder.current);
        self.recorder.posted.push((poster.sequence(), draft));
    }

    fn before_excerpt(&mut self) {
        Event::EarlyRelease.note();
    }

    fn after_commit(&mut self, poster: &mut Poster) {
        self.recorder.record_turn(poster);
        if one_in(30) {
            self.recorder.crew.move_connections();
        }
    }

    fn after_write(&mut self, connection: &mut Connection<Self>) {
        self.recorder.record_replies(&mut connection.stream);
    }

    fn after_close(&mut self, connection: &mut Connection<Self>) {
        self.recorder.record_close(connection);
    }
}

impl Recorder {
    pub fn new(crew: Rc<Crew>) -> Self {
        Self {
            crew,
            current: Draft::default(),
            posted: Vec::new(),
            first_step: 0,
            closed: Vec::new(),
        }
    }

    fn record_turn(&mut self, poster: &mut Poster) {
        let own = self
            .posted
            .iter()
            .position(|(sequence, _)| *sequence == poster.sequence());
        Event::TurnOvertaken.add(own > Some(0));
        let (_, draft) = self.posted.remove(own.unwrap());
        let actions = Self::actions_of(draft.parts, poster);
        let turn = poster.turn().0;
        let place = draft.reading.map(|reading| Place {
            sequence: turn.sequence().0,
            reading,
            time: turn.now_micros(),
        });
        self.crew.record.borrow_mut().turns.push(Turn {
            posted_at: draft.posted_at,
            ended_at: tick(),
            place,
            actions,
        });
        for (index, client) in draft.departing {
            self.record_last_pushes(index, &client);
        }
        self.crew.unfinished.update(|count| count - 1);
    }

    /// The finished turn's actions, with the evictions that its log shows put in their places.
    fn actions_of(parts: Vec<(Range<usize>, Vec<Action>)>, poster: &mut Poster) -> Vec<Action> {
        let plan = &mut poster.turn().0.plan;
        let mut all = Vec::new();
        for (steps, mut actions) in parts {
            let commands = actions.len();
            plan.show_evictions(steps, |before, effect| {
                let record = take_values(&mut effect.request.to_vec()).remove(0);
                let key = record.as_items().unwrap()[1].as_str().unwrap();
                assert_eq!(record, Value::bulks(&["DEL", key]));
                Event::EvictionWithinPipeline.add((1..commands).contains(&before));
                let at = before + actions.len() - commands;
                actions.insert(at, Action::Evict(effect.db.index(), key.to_owned()));
            });
            all.append(&mut actions);
        }
        all
    }

    /// Replies count as released if they were written before the crash.
    fn record_replies(&self, stream: &mut SimulatedStream) {
        if let Some(index) = stream.transcript {
            let transcript = &mut self.crew.record.borrow_mut().transcripts[index];
            let released = take_values(&mut stream.released);
            transcript.released += released.len();
            transcript.replies.extend(released);
        }
    }

    fn record_close(&mut self, connection: &mut Connection<Simulated>) {
        let Some(index) = connection.stream.transcript else {
            return;
        };
        let (session, stream) = (&mut connection.session, &mut connection.stream);
        let is_held = session.is_void_if_input_ends() && !session.is_blocked();
        Event::HeldClientLeft.add(is_held && stream.end.has_hung_up());

        let mut unsent = [&stream.released[..], &stream.lost].concat();
        while !session.backlog.is_empty() {
            session.backlog.encode_ahead();
            let ready = session.backlog.pieces().collect::<Vec<_>>().concat();
            session.backlog.advance(ready.len());
            unsent.extend(ready);
        }
        unsent.extend(&connection.held);
        let mut record = self.crew.record.borrow_mut();
        record.transcripts[index]
            .replies
            .extend(take_values(&mut unsent));
        assert_eq!(unsent, b"", "replies should be whole");
        record.transcripts[index].left_at = Some(tick());
        drop(record);

        if session.has_traces() {
            return self.closed.push((index, Arc::clone(&session.client)));
        }
        // The worker needs no turn for this client, so the model is given one that has no place in the order.
        self.crew.record.borrow_mut().turns.push(Turn {
            posted_at: tick(),
            ended_at: tick(),
            place: None,
            actions: vec![Action::Leave(index)],
        });
        self.record_last_pushes(index, &session.client);
    }

    /// Completes the transcript of a client that has left, with what came for it too late to be sent.
    fn record_last_pushes(&self, index: usize, client: &Client) {
        let pushes = client.take_pushes(Sequence(u64::MAX)).pushes;
        let transcript = &mut self.crew.record.borrow_mut().transcripts[index];
        for push in pushes {
            let mut bytes = [&[push.kind], &push.rest[..]].concat();
            transcript.replies.extend(take_values(&mut bytes));
            assert_eq!(bytes, b"", "replies should be whole");
        }
        transcript.was_served_last = client.activity.blocked_nanos.load(Relaxed) > 0;
        self.crew.unfinished.update(|count| count - 1);
    }
}

/// Removes the whole values from the front of `bytes`.
fn take_values(bytes: &mut Vec<u8>) -> Vec<Value> {
    let mut values = Vec::new();
    let mut rest = &bytes[..];
    let mut taken = 0;
    while let Ok(value) = Value::read_from(&mut rest) {
        values.push(sort_maps(value));
        taken = bytes.len() - rest.len();
    }
    bytes.drain(..taken);
    values
}

/// HGETALL promises no order.
fn sort_maps(value: Value) -> Value {
    match value {
        Value::Array(items) => Value::Array(items.into_iter().map(sort_maps).collect()),
        Value::Map(mut pairs) => {
            pairs.sort_by(|(a, _), (b, _)| a.as_bytes().cmp(&b.as_bytes()));
            Value::Map(pairs)
        }
        other => other,
    }
}
