//! The forms that directives' values take. Errors are in Redis's words, as CONFIG SET shows them.

use std::ffi::OsStr;
use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use super::{BindAddress, Host};
use crate::primitives::number::parse_int;

pub type Parsed<T> = Result<T, String>;

pub fn text(value: impl Display) -> Vec<u8> {
    value.to_string().into_bytes()
}

pub fn yes_or_no(value: bool) -> Vec<u8> {
    text(if value { "yes" } else { "no" })
}

pub fn parse_yes_or_no(value: &[u8]) -> Parsed<bool> {
    match &*value.to_ascii_lowercase() {
        b"yes" => Ok(true),
        b"no" => Ok(false),
        _ => Err("argument must be 'yes' or 'no'".into()),
    }
}

pub fn parse_integer<T: TryFrom<i64>>(value: &[u8], range: RangeInclusive<i64>) -> Parsed<T> {
    let number = parse_int(value).ok_or("argument couldn't be parsed into an integer")?;
    within(number, range)
}

/// A number of bytes, with or without a unit: `k` is 1,000 and `kb` 1,024.
pub fn parse_memory(value: &[u8], range: RangeInclusive<i64>) -> Parsed<usize> {
    let bytes = || {
        let value = str::from_utf8(value).ok()?.to_ascii_lowercase();
        // A template that has no value for a size leaves it empty, and Redis reads that as 0.
        if value.is_empty() {
            return Some(0);
        }
        let unit = value.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let scale = match unit {
            "" | "b" => 1,
            "k" => 1_000,
            "kb" => 1 << 10,
            "m" => 1_000_000,
            "mb" => 1 << 20,
            "g" => 1_000_000_000,
            "gb" => 1 << 30,
            _ => return None,
        };
        value
            .strip_suffix(unit)?
            .parse::<i64>()
            .ok()?
            .checked_mul(scale)
    };
    within(bytes().ok_or("argument must be a memory value")?, range)
}

fn within<T: TryFrom<i64>>(number: i64, range: RangeInclusive<i64>) -> Parsed<T> {
    let fitting = range
        .contains(&number)
        .then(|| T::try_from(number).ok())
        .flatten();
    let (min, max) = range.into_inner();
    fitting.ok_or_else(|| format!("argument must be between {min} and {max} inclusive"))
}

const WILDCARDS: [(&str, IpAddr); 2] = [
    ("*", IpAddr::V4(Ipv4Addr::UNSPECIFIED)),
    ("::*", IpAddr::V6(Ipv6Addr::UNSPECIFIED)),
];

impl Display for Host {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(out),
            Self::Name(name) => name.fmt(out),
        }
    }
}

impl Display for BindAddress {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let wildcard = WILDCARDS.iter().find(|(_, ip)| Host::Ip(*ip) == self.host);
        let name = wildcard.map_or_else(|| self.host.to_string(), |(name, _)| name.to_string());
        write!(out, "{}{name}", if self.optional { "-" } else { "" })
    }
}

pub fn addresses(addresses: &[BindAddress]) -> Vec<u8> {
    let words: Vec<_> = addresses.iter().map(BindAddress::to_string).collect();
    text(words.join(" "))
}

/// Accepts an IP address, or what the resolver may know: a name, `0`, or an IPv6 address with its interface.
pub fn parse_host(name: &str) -> Parsed<Host> {
    let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.contains(|letter: char| letter.is_ascii_alphabetic())
        && (name.chars()).all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
    let has_interface =
        (name.split_once('%')).is_some_and(|(ip, _)| ip.parse::<Ipv6Addr>().is_ok());
    match name.parse() {
        Ok(ip) => Ok(Host::Ip(ip)),
        Err(_) if is_name || has_interface || name == "0" => Ok(Host::Name(name.into())),
        Err(_) => Err(format!("{name:?} is not an IP address or a host name")),
    }
}

pub fn parse_addresses(value: &[u8]) -> Parsed<Vec<BindAddress>> {
    let address = |word: &str| {
        let name = word.strip_prefix('-').unwrap_or(word);
        let wildcard = WILDCARDS.iter().find(|(wildcard, _)| *wildcard == name);
        Ok(BindAddress {
            host: wildcard.map_or_else(|| parse_host(name), |&(_, ip)| Ok(Host::Ip(ip)))?,
            optional: name != word,
        })
    };
    String::from_utf8_lossy(value)
        .split_whitespace()
        .map(address)
        .collect()
}

pub fn choice<T: PartialEq>(choices: &[(&str, T)], chosen: T) -> Vec<u8> {
    let found = choices.iter().find(|(_, choice)| *choice == chosen);
    text(found.expect("every value has a name").0)
}

pub fn parse_choice<T: Copy>(choices: &[(&str, T)], value: &[u8]) -> Parsed<T> {
    let found = choices
        .iter()
        .find(|(name, _)| value.eq_ignore_ascii_case(name.as_bytes()));
    found.map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!(
            "argument(s) must be one of the following: {}",
            names.join(", ")
        )
    })
}

/// Parses a list of one or more of `names`. The result is in the order of `names`.
pub fn parse_choices(names: &[&'static str], value: &[u8]) -> Parsed<Vec<&'static str>> {
    let choices: Vec<_> = names.iter().map(|&name| (name, name)).collect();
    let mut words = words(value);
    let chosen = std::iter::once(words.next().unwrap_or_default())
        .chain(words)
        .map(|word| parse_choice(&choices, word))
        .collect::<Parsed<Vec<_>>>()?;
    let names = names.iter().copied();
    Ok(names.filter(|name| chosen.contains(name)).collect())
}

pub fn words(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

pub fn path(path: &Option<PathBuf>) -> Vec<u8> {
    let path = path.clone().unwrap_or_default();
    path.into_os_string().into_vec()
}

/// An empty path gives `None`.
pub fn parse_path(value: &[u8]) -> Parsed<Option<PathBuf>> {
    if value.contains(&0) {
        return Err("a path cannot hold a NUL".into());
    }
    Ok((!value.is_empty()).then(|| OsStr::from_bytes(value).into()))
}
