//! Descriptions of the values that a variable could hold. Nil and the booleans are left out, because no command
//! takes one as an argument. A description only ever grows, which is why the analysis ends.

use smallvec::SmallVec;

/// A description that would list more words than this says "anything" instead.
const MOST_WORDS: usize = 8;
/// The values of a list past this many share one description.
const MOST_FIXED: usize = 32;

/// A string or a number whose text is known, now or when the script is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word<'a> {
    Literal(&'a [u8]),
    /// This element of ARGV, counted from 1.
    Argument(usize),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub enum Data<'a> {
    #[default]
    Nothing,
    /// An element of KEYS.
    Key,
    OneOf(SmallVec<[Word<'a>; 2]>),
    /// Any string or number. Also any table that a library has made, such as a reply, and any library function
    /// that only computes such values.
    Anything,
}

/// A set of the script's own tables and functions, and of the library's that the analysis must follow.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Objects(u128);

impl Objects {
    pub const MOST: usize = u128::BITS as usize;

    pub fn ids(self) -> impl Iterator<Item = usize> {
        let end = Self::MOST - self.0.leading_zeros() as usize;
        (0..end).filter(move |id| self.0 >> id & 1 == 1)
    }

    pub fn add(&mut self, others: Self) {
        self.0 |= others.0;
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Value<'a> {
    pub data: Data<'a>,
    pub objects: Objects,
}

impl<'a> Value<'a> {
    pub const ANYTHING: Self = Self::of(Data::Anything);

    pub const fn of(data: Data<'a>) -> Self {
        Self {
            data,
            objects: Objects(0),
        }
    }

    pub fn word(word: Word<'a>) -> Self {
        Self::of(Data::OneOf(SmallVec::from_slice(&[word])))
    }

    pub fn object(id: usize) -> Self {
        Self {
            data: Data::Nothing,
            objects: Objects(1 << id),
        }
    }

    /// The texts that the value's strings and numbers can have, if the script's source gives them all.
    pub fn literals(&self) -> Option<SmallVec<[&'a [u8]; 2]>> {
        let text = |word: &Word<'a>| match *word {
            Word::Literal(text) => Some(text),
            Word::Argument(_) => None,
        };
        match &self.data {
            Data::Nothing => Some(SmallVec::new()),
            Data::OneOf(words) => words.iter().map(text).collect(),
            Data::Key | Data::Anything => None,
        }
    }

    /// Adds the other's values to these, and says whether any was new.
    pub fn join(&mut self, other: &Self) -> bool {
        let has_new_object = other.objects.0 & !self.objects.0 != 0;
        self.objects.add(other.objects);
        self.data = match (&self.data, &other.data) {
            (_, Data::Nothing) | (Data::Anything, _) | (Data::Key, Data::Key) => {
                return has_new_object;
            }
            (Data::Nothing, other) => other.clone(),
            (Data::OneOf(own), Data::OneOf(others)) => {
                let new = others.iter().filter(|word| !own.contains(word));
                let all: SmallVec<_> = own.iter().chain(new).copied().collect();
                match all.len() {
                    len if len == own.len() => return has_new_object,
                    ..=MOST_WORDS => Data::OneOf(all),
                    _ => Data::Anything,
                }
            }
            _ => Data::Anything,
        };
        true
    }
}

/// The arguments or the results of a call. There may be fewer of them than `fixed` has.
#[derive(Clone, Default)]
pub struct List<'a> {
    pub fixed: Vec<Value<'a>>,
    /// Each value after those.
    pub rest: Value<'a>,
}

impl<'a> List<'a> {
    pub fn new(fixed: impl IntoIterator<Item = Value<'a>>, tail: Self) -> Self {
        let mut fixed: Vec<_> = fixed.into_iter().chain(tail.fixed).collect();
        let mut rest = tail.rest;
        for value in fixed.drain(MOST_FIXED.min(fixed.len())..) {
            rest.join(&value);
        }
        Self { fixed, rest }
    }

    pub fn of(fixed: impl IntoIterator<Item = Value<'a>>) -> Self {
        Self::new(fixed, Self::default())
    }

    pub fn repeating(rest: Value<'a>) -> Self {
        let fixed = Vec::new();
        Self { fixed, rest }
    }

    pub fn get(&self, at: usize) -> &Value<'a> {
        self.fixed.get(at).unwrap_or(&self.rest)
    }

    pub fn skip(&self, count: usize) -> Self {
        let fixed = self.fixed.iter().skip(count).cloned();
        Self::new(fixed, Self::repeating(self.rest.clone()))
    }

    /// Any one of the list's values.
    pub fn any(&self) -> Value<'a> {
        let mut any = self.rest.clone();
        self.fixed.iter().for_each(|value| _ = any.join(value));
        any
    }

    pub fn join(&mut self, other: &Self) -> bool {
        let len = self.fixed.len().max(other.fixed.len());
        self.fixed.resize(len, self.rest.clone());
        let mut has_grown = self.rest.join(&other.rest);
        for (at, own) in self.fixed.iter_mut().enumerate() {
            has_grown |= own.join(other.get(at));
        }
        has_grown
    }
}
