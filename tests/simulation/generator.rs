//! Random commands, on few enough keys that connections collide. The model must know each of them.

use fastrand::Rng;

pub type Command = Vec<String>;

/// The furthest deadline, in milliseconds.
pub const LONGEST_LIFE: u64 = 100_000;

pub fn command(rng: &mut Rng, keys: usize) -> Command {
    let mut names = rng.fork();
    let mut key = || format!("key:{}", names.usize(..keys));
    let longest = rng.choice([3, 50, LONGEST_LIFE]).unwrap();
    let life = rng.u64(1..=longest);
    let value = match rng.usize(..8) {
        0 => rng.alphabetic().to_string().repeat(rng.usize(1..600)),
        _ => rng.u32(..).to_string(),
    };
    let several = 0..rng.usize(1..8);

    let line = match rng.usize(..20) {
        0 | 1 => format!("SET {} {value}", key()),
        2 | 3 => format!("SET {} {value} PX {life}", key()),
        4 | 5 => format!("GET {}", key()),
        6 => format!("APPEND {} x{value}", key()),
        7 => format!("INCR {}", key()),
        8 => format!("PEXPIRE {} {life}", key()),
        9 => format!("PERSIST {}", key()),
        10 => format!("PTTL {}", key()),
        11 | 12 => several.fold("MSET".to_owned(), |line, index| {
            format!("{line} {} {value}.{index}", key())
        }),
        13..=16 => {
            let name = rng.choice(["MGET", "MGET", "DEL", "EXISTS"]).unwrap();
            several.fold(name.to_owned(), |line, _| format!("{line} {}", key()))
        }
        17 | 18 => format!("RENAME {} {}", key(), key()),
        _ if rng.bool() => format!("SELECT {}", rng.choice([0, 0, 15]).unwrap()),
        _ => "DBSIZE".to_owned(),
    };
    line.split(' ').map(str::to_owned).collect()
}
