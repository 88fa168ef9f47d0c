//! The functions that an expression may call. An argument of the wrong kind gives null. Times are Unix times, in UTC.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::Offset;
use memchr::memmem;

use crate::commands::extensions::search::source::parse_point;
use crate::commands::extensions::search::text::folded;
use crate::commands::extensions::search::value::{Text, Value};
use crate::resp::Error;
use crate::store::types::geo::Point;

pub type Function = fn(&[Value]) -> Result<Value, Error>;

/// Each step of a pipeline could otherwise double the length of a string.
const MAX_FORMATTED_BYTES: usize = 16 << 20;

/// Returns how many arguments the function takes too.
#[rustfmt::skip]
pub fn named(name: &[u8]) -> Option<(RangeInclusive<usize>, Function)> {
    let (counts, function): (_, Function) = match &name.to_ascii_lowercase()[..] {
        b"exists" => (1..=1, |it| Ok(Value::of_truth(it[0].exists()))),
        b"abs" => (1..=1, |it| of_number(it, f64::abs)),
        b"ceil" => (1..=1, |it| of_number(it, f64::ceil)),
        b"floor" => (1..=1, |it| of_number(it, f64::floor)),
        b"sqrt" => (1..=1, |it| of_number(it, f64::sqrt)),
        b"exp" => (1..=1, |it| of_number(it, f64::exp)),
        b"log" => (1..=1, |it| of_number(it, f64::ln)),
        b"log2" => (1..=1, |it| of_number(it, f64::log2)),
        b"to_number" => (1..=1, |it| super::number(&it[0]).map(Value::Number)),
        b"to_str" => (1..=1, |it| Ok(it[0].text().map_or(Value::Null, |text| Value::of_text(&text)))),
        b"lower" => (1..=1, |it| of_text(it, |text| Value::Text(folded(text)))),
        b"upper" => (1..=1, |it| of_text(it, upper)),
        b"strlen" => (1..=1, |it| of_text(it, |text| Value::Number(text.len() as f64))),
        b"startswith" => (2..=2, |it| of_texts(it, |text, start| text.starts_with(start).into())),
        b"contains" => (2..=2, |it| of_texts(it, |text, part| memmem::find_iter(text, part).count())),
        b"substr" => (3..=3, |it| Ok(substring(it).unwrap_or(Value::Null))),
        b"split" => (1..=3, |it| of_text(it, |text| split(text, &it[1..]))),
        b"format" => (1..=usize::MAX, format),
        b"geodistance" => (2..=4, |it| Ok(distance(it).map_or(Value::Null, Value::Number))),
        b"timefmt" => (1..=2, |it| Ok(format_time(it).unwrap_or(Value::Null))),
        b"parsetime" => (2..=2, |it| Ok(parse_time(it).map_or(Value::Null, Value::Number))),
        b"minute" => (1..=1, |it| of_number(it, |time| (time / 60.0).floor() * 60.0)),
        b"hour" => (1..=1, |it| of_number(it, |time| (time / 3600.0).floor() * 3600.0)),
        b"day" => (1..=1, |it| of_number(it, |time| (time / 86_400.0).floor() * 86_400.0)),
        b"month" => (1..=1, |it| of_date(it, |date| seconds(date.first_of_month().start_of_day()))),
        b"dayofweek" => (1..=1, |it| of_date(it, |date| Some(date.weekday().to_sunday_zero_offset().into()))),
        b"dayofmonth" => (1..=1, |it| of_date(it, |date| Some(date.day().into()))),
        b"dayofyear" => (1..=1, |it| of_date(it, |date| Some((date.day_of_year() - 1).into()))),
        b"monthofyear" => (1..=1, |it| of_date(it, |date| Some((date.month() - 1).into()))),
        b"year" => (1..=1, |it| of_date(it, |date| Some(date.year().into()))),
        _ => return None,
    };
    Some((counts, function))
}

fn of_number(arguments: &[Value], apply: fn(f64) -> f64) -> Result<Value, Error> {
    Ok(arguments[0]
        .number()
        .map(apply)
        .map_or(Value::Null, Value::Number))
}

fn of_text(arguments: &[Value], apply: impl Fn(&[u8]) -> Value) -> Result<Value, Error> {
    Ok(match &arguments[0] {
        Value::Text(text) => apply(text),
        _ => Value::Null,
    })
}

fn of_texts(arguments: &[Value], apply: fn(&[u8], &[u8]) -> usize) -> Result<Value, Error> {
    Ok(match arguments {
        [Value::Text(a), Value::Text(b)] => Value::Number(apply(a, b) as f64),
        _ => Value::Null,
    })
}

fn timestamp(value: &Value) -> Option<Timestamp> {
    Timestamp::from_second(value.number()? as i64).ok()
}

fn seconds(date: DateTime) -> Option<f64> {
    Some(Offset::UTC.to_timestamp(date).ok()?.as_second() as f64)
}

fn of_date(arguments: &[Value], apply: fn(DateTime) -> Option<f64>) -> Result<Value, Error> {
    let date = timestamp(&arguments[0]).map(|it| Offset::UTC.to_datetime(it));
    Ok(date.and_then(apply).map_or(Value::Null, Value::Number))
}

fn upper(text: &[u8]) -> Value {
    Value::Text(Text::from_vec(match str::from_utf8(text) {
        Ok(unicode) => unicode.to_uppercase().into(),
        Err(_) => text.to_ascii_uppercase(),
    }))
}

/// A negative offset counts from the end, and a negative length leaves that many bytes out at the end.
fn substring(arguments: &[Value]) -> Option<Value> {
    let [Value::Text(text), offset, len] = arguments else {
        return None;
    };
    let within = |count: f64, whole: usize| match count < 0.0 {
        true => whole.saturating_sub(-count as usize),
        false => whole.min(count as usize),
    };
    let rest = &text[within(offset.number()?, text.len())..];
    Some(Value::of_text(&rest[..within(len.number()?, rest.len())]))
}

/// The options are the bytes to split at, and those to strip from each part.
fn split(text: &[u8], options: &[Value]) -> Value {
    let option = |at: usize, usual: &'static [u8]| {
        options
            .get(at)
            .and_then(Value::text)
            .unwrap_or(usual.into())
    };
    let (separators, blanks) = (option(0, b","), option(1, b" "));
    let stripped = |part: &[u8]| {
        let start = part.iter().position(|it| !blanks.contains(it))?;
        let last = part.iter().rposition(|it| !blanks.contains(it))?;
        Some(Value::of_text(&part[start..=last]))
    };
    Value::List(
        text.split(|it| separators.contains(it))
            .filter_map(stripped)
            .collect(),
    )
}

fn format(arguments: &[Value]) -> Result<Value, Error> {
    let Some(pattern) = arguments[0].text() else {
        return Ok(Value::Null);
    };
    let (mut bytes, mut values, mut text) = (pattern.iter(), arguments[1..].iter(), Vec::new());
    while let Some(&byte) = bytes.next() {
        match (byte == b'%').then(|| bytes.next()) {
            None | Some(Some(b'%')) => text.push(byte),
            Some(Some(b's')) => {
                let value = values
                    .next()
                    .ok_or(Error::new("Not enough arguments for format"))?;
                text.extend_from_slice(value.text().as_deref().unwrap_or(b"(null)"));
            }
            Some(_) => return Err(Error::new("Unknown format specifier passed")),
        }
        if text.len() > MAX_FORMATTED_BYTES {
            return Err(Error::new(
                "ERR the result of format may have at most 16 MB",
            ));
        }
    }
    Ok(Value::Text(Text::from_vec(text)))
}

/// In metres, to the centimetre. Each place is one text, or a longitude and a latitude.
fn distance(mut arguments: &[Value]) -> Option<f64> {
    let mut next = || {
        let first = arguments.split_off_first()?;
        match first.number() {
            Some(longitude) => Point::new(longitude, arguments.split_off_first()?.number()?),
            None => parse_point(&first.text()?),
        }
    };
    Some((next()?.distance(next()?) * 100.0).round() / 100.0)
}

fn format_time(arguments: &[Value]) -> Option<Value> {
    let pattern = arguments
        .get(1)
        .map_or(Some(b"%FT%TZ".into()), Value::text)?;
    let pattern = Some(pattern).filter(|it| it.len() <= 1024)?;
    let text = strtime::format(&*pattern, timestamp(&arguments[0])?).ok()?;
    Some(Value::of_text(text.as_bytes()))
}

fn parse_time(arguments: &[Value]) -> Option<f64> {
    let parsed = strtime::parse(&*arguments[1].text()?, &*arguments[0].text()?).ok()?;
    match parsed.to_timestamp() {
        Ok(time) => Some(time.as_second() as f64),
        Err(_) => seconds(parsed.to_datetime().ok()?),
    }
}
