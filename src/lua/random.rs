//! `math.random`, on POSIX's `rand48`, so that a seed gives the numbers that it gives in Redis. A script
//! that sets no seed gets a fresh one.

use super::sandbox::Natives;
use super::stack::{Fault, Returned, Stack, Value};

pub const FUNCTIONS: Natives = &[("random", random), ("randomseed", seed)];

#[derive(Clone, Copy)]
pub struct Rand48(u64);

impl Rand48 {
    fn new(seed: u32) -> Self {
        Self(u64::from(seed) << 16 | 0x330e)
    }

    /// At least 0, and below 1.
    fn fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(0x5_deec_e66d).wrapping_add(11) % (1 << 48);
        f64::from((self.0 >> 17) as i32 % i32::MAX) / f64::from(i32::MAX)
    }
}

fn seed(stack: &mut Stack) -> Returned {
    let seed = stack.int_argument(1)?;
    stack.run.random.set(Some(Rand48::new(seed as u32)));
    Ok(0)
}

fn random(stack: &mut Stack) -> Returned {
    let mut generator = match stack.run.random.get() {
        Some(generator) => generator,
        None => Rand48::new(stack.run.with_host(|host| host.random_seed())?),
    };
    let fraction = generator.fraction();
    stack.run.random.set(Some(generator));
    let last = stack.arguments();
    let low = match last {
        0 => return stack.give(Value::Number(fraction)),
        1 => 1,
        2 => stack.int_argument(1)?,
        _ => return Err("wrong number of arguments".into()),
    };
    let high = stack.int_argument(last)?;
    if low > high {
        return Err(Fault::Argument(last, "interval is empty".into()));
    }
    let choices = f64::from(high.wrapping_sub(low).wrapping_add(1));
    stack.give(Value::Number((fraction * choices).floor() + f64::from(low)))
}
