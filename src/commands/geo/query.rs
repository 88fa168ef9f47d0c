//! The arguments of GEOSEARCH, GEORADIUS and their variants, which all become one kind of query.

use super::{parse_point, parse_unit};
use crate::catalog::{Args, KeyUse, Keyword};
use crate::primitives::number::parse_double;
use crate::resp::Error;
use crate::store::types::geo::{AreaShape, Point, Polygon};
use crate::store::types::sorted_set::SortedSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GeoVariant {
    Radius(GeoAccess),
    RadiusByMember(GeoAccess),
    Search,
    SearchStore,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GeoAccess {
    ReadOnly,
    MayStore,
}

impl GeoVariant {
    /// The position of the key that is searched.
    pub fn source(self) -> usize {
        if self == Self::SearchStore { 2 } else { 1 }
    }

    pub const fn first_option(self) -> usize {
        match self {
            Self::Radius(_) => 6,
            Self::RadiusByMember(_) => 5,
            Self::Search => 2,
            Self::SearchStore => 3,
        }
    }

    /// Finds the keys of a form that has the STORE and STOREDIST options.
    pub fn find_keys(self, args: &Args, found: &mut dyn FnMut(usize, KeyUse)) {
        found(1, KeyUse::RO_ACCESS);
        let mut at = self.first_option();
        while at + 1 < args.len() {
            if args.is(at, "STORE") || args.is(at, "STOREDIST") {
                at += 1;
                found(at, KeyUse::OW_UPDATE);
            }
            at += 1;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DistanceOrder {
    NearestFirst,
    FarthestFirst,
}

bitflags::bitflags! {
    /// What is replied beside each name.
    #[derive(Clone, Copy, Default)]
    pub struct Details: u8 {
        const DISTANCE = 1;
        const HASH = 1 << 1;
        const POINT = 1 << 2;
    }
}

#[derive(Default)]
pub struct Query {
    pub centre: Point,
    /// The area around the centre. It is `None` only if there is a polygon, or if the key is missing.
    pub shape: Option<AreaShape>,
    pub polygon: Option<Polygon>,
    /// The metres in the unit of the shape and of the distances in the result.
    pub unit: f64,
    pub order: Option<DistanceOrder>,
    pub count: Option<usize>,
    /// The ANY option: the first `count` places found are enough.
    pub takes_any: bool,
    pub details: Details,
    /// The position of the key to store in.
    pub destination: Option<usize>,
    pub stores_distances: bool,
}

impl Query {
    pub fn parse(args: &Args, form: GeoVariant, set: Option<&SortedSet>) -> Result<Self, Error> {
        let mut query = Self::default();
        match form {
            GeoVariant::Radius(_) => {
                query.centre = parse_point(args, 2)?;
                query.read_circle(args, 4)?;
            }
            GeoVariant::RadiusByMember(_) if set.is_some() => {
                query.centre = centre_at_member(set, args.get(2))?;
                query.read_circle(args, 3)?;
            }
            GeoVariant::SearchStore => query.destination = Some(1),
            GeoVariant::RadiusByMember(_) | GeoVariant::Search => {}
        }
        let has_centre = query.read_options(args, form, set)?;
        query.check(args, form, has_centre)?;
        if query.count.is_some() && !query.takes_any {
            query.order.get_or_insert(DistanceOrder::NearestFirst);
        }
        Ok(query)
    }

    /// Parses the options, and says whether one gave the centre.
    fn read_options(
        &mut self,
        args: &Args,
        form: GeoVariant,
        set: Option<&SortedSet>,
    ) -> Result<bool, Error> {
        let is_search = matches!(form, GeoVariant::Search | GeoVariant::SearchStore);
        let may_store = matches!(
            form,
            GeoVariant::Radius(GeoAccess::MayStore)
                | GeoVariant::RadiusByMember(GeoAccess::MayStore)
        );
        let mut from_member = false;
        let mut from_point = false;
        let mut at = form.first_option();
        while at < args.len() {
            let option = Keyword::new(args.get(at));
            at += 1;
            let takes_area = is_search && self.polygon.is_none();
            let takes_polygon = is_search && self.shape.is_none() && !from_member && !from_point;
            match (&*option, args.len() - at) {
                (b"WITHDIST", _) => self.details |= Details::DISTANCE,
                (b"WITHHASH", _) => self.details |= Details::HASH,
                (b"WITHCOORD", _) => self.details |= Details::POINT,
                (b"ANY", _) => self.takes_any = true,
                (b"ASC", _) => self.order = Some(DistanceOrder::NearestFirst),
                (b"DESC", _) => self.order = Some(DistanceOrder::FarthestFirst),
                (b"COUNT", 1..) => {
                    args.int(at)?;
                    self.count = Some(args.count(at, 1, Error::new("ERR COUNT must be > 0"))?);
                    at += 1;
                }
                (name @ (b"STORE" | b"STOREDIST"), 1..) if may_store => {
                    self.destination = Some(at);
                    self.stores_distances = name == b"STOREDIST";
                    at += 1;
                }
                (b"STOREDIST", _) if form == GeoVariant::SearchStore => {
                    self.stores_distances = true
                }
                (b"FROMMEMBER", 1..) if takes_area && !from_point => {
                    self.centre = centre_at_member(set, args.get(at))?;
                    from_member = true;
                    at += 1;
                }
                (b"FROMLONLAT", 2..) if takes_area && !from_member => {
                    self.centre = parse_point(args, at)?;
                    from_point = true;
                    at += 2;
                }
                (b"BYRADIUS", 2..)
                    if takes_area && !matches!(self.shape, Some(AreaShape::Box { .. })) =>
                {
                    self.read_circle(args, at)?;
                    at += 2;
                }
                (b"BYBOX", 3..)
                    if takes_area && !matches!(self.shape, Some(AreaShape::Circle { .. })) =>
                {
                    self.read_box(args, at)?;
                    at += 3;
                }
                (b"BYPOLYGON", 2..) if takes_polygon => at = self.read_polygon(args, at)?,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(from_member || from_point)
    }

    fn read_circle(&mut self, args: &Args, at: usize) -> Result<(), Error> {
        let radius = parse_double(args.get(at)).ok_or(Error::new("ERR need numeric radius"))?;
        if radius < 0.0 {
            return Err(Error::new("ERR radius cannot be negative"));
        }
        self.unit = parse_unit(args.get(at + 1))?;
        self.shape = Some(AreaShape::Circle {
            radius: radius * self.unit,
        });
        Ok(())
    }

    fn read_box(&mut self, args: &Args, at: usize) -> Result<(), Error> {
        let width = parse_double(args.get(at)).ok_or(Error::new("ERR need numeric width"))?;
        let height = parse_double(args.get(at + 1)).ok_or(Error::new("ERR need numeric height"))?;
        if width < 0.0 || height < 0.0 {
            return Err(Error::new("ERR height or width cannot be negative"));
        }
        self.unit = parse_unit(args.get(at + 2))?;
        self.shape = Some(AreaShape::Box {
            width: width * self.unit,
            height: height * self.unit,
        });
        Ok(())
    }

    /// Returns the position after the last vertex.
    fn read_polygon(&mut self, args: &Args, at: usize) -> Result<usize, Error> {
        let count = args
            .int(at)
            .ok()
            .and_then(|count| i32::try_from(count).ok());
        let count = count.ok_or(Error::new("ERR invalid number of vertices"))?;
        let end = at + 1 + 2 * count.max(0) as usize;
        if count < 3 || end > args.len() {
            return Err(Error::new(
                "ERR GEOSEARCH BYPOLYGON must have at least 3 vertices",
            ));
        }
        let vertices = (at + 1..end).step_by(2).map(|at| parse_point(args, at));
        self.polygon = Some(Polygon::new(vertices.collect::<Result<_, _>>()?));
        self.unit = 1.0;
        Ok(end)
    }

    fn check(&self, args: &Args, form: GeoVariant, has_centre: bool) -> Result<(), Error> {
        if self.destination.is_some() && !self.details.is_empty() {
            let storing = match form {
                GeoVariant::SearchStore => "GEOSEARCHSTORE",
                _ => "STORE option in GEORADIUS",
            };
            let details = "WITHDIST, WITHHASH and WITHCOORD options";
            return Err(format!("ERR {storing} is not compatible with {details}").into());
        }
        if matches!(form, GeoVariant::Search | GeoVariant::SearchStore) && self.polygon.is_none() {
            let lacking = |choices| {
                let text = format!("ERR exactly one of {choices} can be specified for ");
                Err(Error::quoting(&text, args.get(0), ""))
            };
            if !has_centre {
                return lacking("FROMMEMBER or FROMLONLAT");
            }
            if self.shape.is_none() {
                return lacking("BYRADIUS and BYBOX");
            }
        }
        if self.takes_any && self.count.is_none() {
            return Err(Error::new("ERR the ANY argument requires COUNT argument"));
        }
        Ok(())
    }
}

/// The position of a member. With no set any centre will do, since nothing will be found.
fn centre_at_member(set: Option<&SortedSet>, member: &[u8]) -> Result<Point, Error> {
    let Some(set) = set else {
        return Ok(Point::default());
    };
    let point = set.score(member).map(Point::from_score);
    point.ok_or(Error::new("ERR could not decode requested zset member"))
}
