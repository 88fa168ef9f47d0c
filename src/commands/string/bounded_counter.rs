//! INCREX: a counter that stays within bounds, and whose time to live is set in the same step.

use super::set_options::{Lifetime, Unit};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::primitives::number::{LongDouble, parse_int};
use crate::primitives::time::Deadline;
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply};
use crate::store::keyspace::{Db, Edit, Event, Key, Str};

pub const COMMANDS: &[Command] = &[Command::write("increx", -2, increx)
    .denyoom()
    .fast()
    .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)])
    .doc(
        "key [BYFLOAT float | BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] \
         [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] [ENX]",
        "Adds to a number within bounds and sets its time to live. Returns the number and what was added.",
    )];

/// What differs between counting in integers and in floating-point numbers.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const EVENT: Event;
    /// How an error says that an argument is not such a number.
    const MALFORMED: &str;
    const CHANGE_TOO_LARGE: Error;

    fn parse(text: &[u8]) -> Option<Self>;
    fn from_stored(text: &[u8]) -> Result<Self, Error>;
    /// The least and the greatest finite number.
    fn limits() -> (Self, Self);
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn with_text(self, read: impl FnOnce(&[u8]));
    fn write(self, out: &mut Encoder);

    fn from_argument(text: &[u8], name: &str) -> Result<Self, Error> {
        Self::parse(text).ok_or_else(|| format!("ERR {name} {}", Self::MALFORMED).into())
    }
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: Event = Event::string("incrby");
    const MALFORMED: &str = "is not an integer or out of range";
    const CHANGE_TOO_LARGE: Error = Error::new("ERR applied increment would overflow");

    fn parse(text: &[u8]) -> Option<Self> {
        parse_int(text)
    }

    fn from_stored(text: &[u8]) -> Result<Self, Error> {
        parse_int(text).ok_or(Error::NOT_INTEGER)
    }

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn with_text(self, read: impl FnOnce(&[u8])) {
        read(itoa::Buffer::new().format(self).as_bytes());
    }

    fn write(self, out: &mut Encoder) {
        out.int(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: Event = Event::string("incrbyfloat");
    const MALFORMED: &str = "is not a valid float";
    const CHANGE_TOO_LARGE: Error = Error::new("ERR applied increment would be Infinity");

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn from_stored(text: &[u8]) -> Result<Self, Error> {
        let number = Self::parse(text).ok_or(Error::NOT_FLOAT)?;
        let infinite = Error::new("ERR value cannot be Infinity");
        number.is_finite().then_some(number).ok_or(infinite)
    }

    fn limits() -> (Self, Self) {
        (-Self::largest(), Self::largest())
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    fn with_text(self, read: impl FnOnce(&[u8])) {
        let mut text = Vec::with_capacity(48);
        self.push_text(&mut text);
        read(&text);
    }

    fn write(self, out: &mut Encoder) {
        self.with_text(|text| match out.protocol() {
            Protocol::Resp2 => out.bulk(text),
            Protocol::Resp3 => out.line(b',', text),
        });
    }
}

#[derive(Clone, Copy)]
enum Increment {
    Integer(i64),
    Float(LongDouble),
}

/// The options, each of which may be given once.
#[derive(Default)]
struct Request<'a> {
    increment: Option<Increment>,
    /// The bounds are parsed later, since the increment decides what kind of number they are.
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturates: bool,
    lifetime: Lifetime<'a>,
    /// The ENX option: a deadline that the key already has is kept.
    keeps_deadline: bool,
}

impl<'a> Request<'a> {
    fn parse(args: &Args<'a>) -> Result<Self, Error> {
        let mut request = Self::default();
        let mut words = args.options(2);
        while let Some(word) = words.keyword() {
            let lacks_lifetime = request.lifetime == Lifetime::Unstated;
            match &*word {
                b"BYINT" if request.increment.is_none() => {
                    let step = i64::from_argument(words.value()?, "Increment")?;
                    request.increment = Some(Increment::Integer(step));
                }
                b"BYFLOAT" if request.increment.is_none() => {
                    let step = LongDouble::from_argument(words.value()?, "Increment")?;
                    if !step.is_finite() {
                        return Err(Error::new("ERR BYFLOAT increment cannot be Infinity"));
                    }
                    request.increment = Some(Increment::Float(step));
                }
                b"LBOUND" if request.lower.is_none() => request.lower = Some(words.value()?),
                b"UBOUND" if request.upper.is_none() => request.upper = Some(words.value()?),
                b"SATURATE" if !request.saturates => request.saturates = true,
                b"ENX" if !request.keeps_deadline && request.lifetime != Lifetime::Persist => {
                    request.keeps_deadline = true;
                }
                b"PERSIST" if lacks_lifetime && !request.keeps_deadline => {
                    request.lifetime = Lifetime::Persist;
                }
                other => {
                    let unit = Unit::named(other).filter(|_| lacks_lifetime);
                    let unit = unit.ok_or(Error::SYNTAX)?;
                    request.lifetime = Lifetime::Limited(unit, words.value()?);
                }
            }
        }
        Ok(request)
    }

    fn bounds<N: Number>(&self) -> Result<Bounds<N>, Error> {
        let (least, most) = N::limits();
        let bound = |text: Option<&[u8]>, name, limit| {
            text.map_or(Ok(limit), |text| N::from_argument(text, name))
        };
        let lower = bound(self.lower, "LBOUND", least)?;
        let upper = bound(self.upper, "UBOUND", most)?;
        if lower > upper {
            return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok(Bounds { lower, upper })
    }
}

struct Bounds<N> {
    lower: N,
    upper: N,
}

impl<N: Number> Bounds<N> {
    /// The sum if it is within the bounds, or else the bound that it has passed.
    fn add(&self, old: N, step: N) -> Result<N, N> {
        match old.plus(step) {
            Some(sum) if sum < self.lower => Err(self.lower),
            Some(sum) if sum > self.upper => Err(self.upper),
            Some(sum) => Ok(sum),
            None if step < N::ZERO => Err(self.lower),
            None => Err(self.upper),
        }
    }
}

fn increx(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let request = Request::parse(&args)?;
    match request.increment.unwrap_or(Increment::Integer(1)) {
        Increment::Integer(step) => add(db, args.key(1), step, &request, reply),
        Increment::Float(step) => add(db, args.key(1), step, &request, reply),
    }
}

fn add<N: Number>(db: &mut Db, key: Key, step: N, request: &Request, reply: Reply) -> Outcome {
    let bounds = request.bounds::<N>()?;
    if request.keeps_deadline && request.lifetime == Lifetime::Unstated {
        return Err(Error::new("ERR ENX flag requires an expiration"));
    }
    let stated = request.lifetime.deadline(db.now(), "increx")?;
    let stated = request.lifetime.jittered(db, key, stated);
    let is_due = stated.is_some_and(|deadline| db.is_due(deadline.0));

    let mut value = db.edit::<Str>(key, N::EVENT)?;
    let old = value.get().map_or(Ok(N::ZERO), N::from_stored)?;
    let new = match bounds.add(old, step) {
        Ok(sum) => sum,
        Err(bound) if request.saturates => bound,
        Err(_) => return reply_with(reply, old, N::ZERO),
    };
    let added = new.minus(old).ok_or(N::CHANGE_TOO_LARGE)?;
    let current = value.deadline();
    let deadline = match stated.filter(|_| !request.keeps_deadline || current.is_none()) {
        Some(_) if is_due => {
            value.set_event(Event::DEL);
            value.delete();
            return reply_with(reply, new, added);
        }
        Some(deadline) => {
            value.add_event(Event::EXPIRE);
            Some(deadline)
        }
        None if request.lifetime == Lifetime::Persist && current.is_some() => {
            value.add_event(Event::generic("persist"));
            None
        }
        None => current,
    };
    new.with_text(|text| store(&mut value, text, deadline));
    reply_with(reply, new, added)
}

/// The change is logged as a SET, because Valkey and older versions of Redis lack INCREX.
fn store(value: &mut Edit<Str>, text: &[u8], deadline: Option<Deadline>) {
    value.set(text);
    if deadline != value.deadline() {
        value.set_deadline(deadline);
    }
    value.log_string(text, deadline);
    value.log_metadata();
}

fn reply_with<N: Number>(reply: Reply, number: N, added: N) -> Outcome {
    let mut out = reply.array(2);
    number.write(&mut out);
    added.write(&mut out);
    out.done()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bounded_sum_is_the_exact_sum_clamped() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut number = || rng.i64(..) >> [0, 0, 1, 60][rng.usize(..4)];
        for _ in 0..20_000 {
            let [old, step, first, second] = [(); 4].map(|()| number());
            let (lower, upper) = (first.min(second), first.max(second));
            let exact = i128::from(old) + i128::from(step);
            let clamped = exact.clamp(lower.into(), upper.into());
            let expected = match clamped == exact {
                true => Ok(clamped as i64),
                false => Err(clamped as i64),
            };
            assert_eq!(Bounds { lower, upper }.add(old, step), expected);
        }
    }
}
