//! Chooses the columns of the source, the target and the weight, for every format of edge list.
//!
//! The reader's `columns` come first. Then come headings that name a role, and last the columns' positions.

use serde::{Deserialize, Serialize};

use crate::io::{Parsed, find_heading, quote};

/// For each role, the headings that name it, the surest first.
const ROLES: [&str; 3] = [
    "source src from start origin node1 vertex1 id1 row u",
    "target dst dest destination to end node2 vertex2 id2 column col v",
    "weight cost length distance dist value",
];
const SUFFIXES: [&str; 6] = ["", "id", "node", "nodeid", "vertex", "name"];
const TYPES: &str = "int integer bigint long float double real number numeric string text varchar";

pub(super) const NO_WEIGHTS: &str = "no column is known to be the weights; give --columns FROM,TO,WEIGHT, \
    or --columns FROM,TO to let each edge weigh 1";

/// The role that a heading names: the source (0), the target (1) or the weight (2); and how sure that is, from 0.
///
/// A heading may have a type or a unit after it, as `weight:float`, `weight DOUBLE` and `weight (km)` have. In
/// Neo4j's `person:START_ID(People)`, the type is the role.
pub(super) fn role(heading: &str) -> Option<(usize, usize)> {
    let heading = heading.split(['(', '[']).next()?.to_ascii_lowercase();
    let name = match heading.split_once(':').or_else(|| heading.trim().rsplit_once(' ')) {
        Some((_, kind @ ("start_id" | "end_id"))) => kind,
        Some((name, kind)) if heading.contains(':') || TYPES.split(' ').any(|it| it == kind) => {
            name
        }
        _ => &heading,
    };
    let plain = String::from_iter(name.chars().filter(char::is_ascii_alphanumeric));
    let is_heading = |name| SUFFIXES.iter().any(|end| plain.strip_suffix(end) == Some(name));
    ROLES
        .iter()
        .enumerate()
        .find_map(|(role, names)| Some((role, names.split(' ').position(is_heading)?)))
}

/// The column of each role that the headings name.
pub(super) fn by_heading(headings: &[String]) -> [Option<usize>; 3] {
    [0, 1, 2].map(|wanted| candidates(headings, wanted).first().map(|it| it.1))
}

/// How sure each heading of a role is, with its column; the surest first.
fn candidates(headings: &[String], wanted: usize) -> Vec<(usize, usize)> {
    let found = headings.iter().enumerate().filter_map(|(column, heading)| {
        role(heading).filter(|&(role, _)| role == wanted).map(|(_, rank)| (rank, column))
    });
    let mut found = Vec::from_iter(found);
    found.sort_unstable();
    found
}

/// The column with this number from 1, unless any of `asked` is 0, which can only be a heading.
pub(super) fn numbered(asked: &[String], name: &str) -> Option<usize> {
    name.parse::<usize>().ok().filter(|_| asked.iter().all(|it| it != "0"))?.checked_sub(1)
}

/// Whether `names` has a heading, and `headings` has every such heading.
pub(super) fn has_all(headings: &[String], names: &[String]) -> bool {
    let mut named = names.iter().filter(|name| numbered(names, name).is_none()).peekable();
    named.peek().is_some() && named.all(|name| !matches!(find_heading(headings, name), Ok(None)))
}

/// What is known of a table's columns.
pub(super) struct Shape<'a> {
    /// Empty if the table has no header.
    pub headings: &'a [String],
    /// The usual number of fields in a row, and the greatest.
    pub width: usize,
    pub most_width: usize,
    pub holds_numbers: &'a dyn Fn(usize) -> bool,
}

/// What the program and the earlier files say about the columns.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    /// The reader's `columns`, if it has any.
    pub asked: &'a [String],
    /// The columns of the first file, which a later file uses if it has their headings.
    pub earlier: &'a [String],
    pub needs_weights: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Columns {
    pub ends: [usize; 2],
    pub weight: Option<usize>,
    /// A column that says of each edge whether it is undirected, as Gephi's `Type` does.
    pub direction: Option<usize>,
    /// The heading, or else the number from 1, of the ends and of any weight.
    pub names: Vec<String>,
    /// Why the user should look at this choice.
    pub doubt: Option<String>,
}

impl Columns {
    pub fn choose(shape: &Shape, request: Request) -> Parsed<Self> {
        let Shape { headings, width, .. } = *shape;
        let is_like_first = has_all(headings, request.earlier);
        let (ends, weight, doubt) = match if request.asked.is_empty() && is_like_first {
            request.earlier
        } else {
            request.asked
        } {
            [] => infer(shape, request.needs_weights),
            names => {
                let column = |name: &String| match numbered(names, name) {
                    Some(column) if column < shape.most_width.max(headings.len()) => Ok(column),
                    Some(_) => {
                        Err(format!("--columns names column {name}, but the rows have {width}"))
                    }
                    None => find_heading(headings, name)?.ok_or_else(|| no_heading(name, headings)),
                };
                let columns = names.iter().map(column).collect::<Parsed<Vec<_>>>()?;
                if columns[0] == columns[1] {
                    return Err(
                        "--columns names one column as both the source and the target".into()
                    );
                }
                ([columns[0], columns[1]], columns.get(2).copied(), None)
            }
        };
        let heading = |column: usize| headings.get(column).filter(|it| !it.is_empty()).cloned();
        let names = ends
            .into_iter()
            .chain(weight)
            .map(|it| heading(it).unwrap_or_else(|| (it + 1).to_string()));
        let direction = headings.iter().position(|heading| heading.eq_ignore_ascii_case("type"));
        let direction = direction.filter(|column| !ends.contains(column));
        Ok(Self { ends, weight, direction, names: names.collect(), doubt })
    }

    /// Whether these are the first columns, in their usual order.
    pub fn are_first(&self) -> bool {
        self.ends == [0, 1] && self.weight.is_none_or(|column| column == 2)
    }
}

pub(super) fn no_heading(name: &str, headings: &[String]) -> String {
    let (name, shown) = (quote(name.as_bytes()), &headings[..headings.len().min(50)]);
    match headings {
        [] => format!(
            "--columns names {name}, but no header has that heading; give columns by number, from 1"
        ),
        _ => format!("--columns names {name}, but the headings are {shown:?}"),
    }
}

/// The ends, the weight, and any doubt about them.
fn infer(shape: &Shape, needs_weights: bool) -> ([usize; 2], Option<usize>, Option<String>) {
    let Shape { headings, width, most_width, holds_numbers } = *shape;
    let [source, target, named_weight] = by_heading(headings);
    let named_ends = source.zip(target).map(<[usize; 2]>::from);
    // A data frame saves its row numbers with no heading, and calls that column "Unnamed: 0" when it reads it.
    let is_index = |heading: &&String| heading.is_empty() || heading.starts_with("Unnamed: ");
    let first = headings.iter().take_while(is_index).count().min(width.saturating_sub(2));
    let named_weight = named_weight.filter(|_| named_ends.is_some() || width > first + 2);
    let mut free = (first..).filter(|&column| Some(column) != named_weight);
    let ends =
        named_ends.unwrap_or_else(|| [(); 2].map(|()| free.next().expect("the range is endless")));
    let after = ends[0].max(ends[1]) + 1;
    let may_be_weight =
        after < width && (named_ends.is_none() || width == after + 1) && holds_numbers(after);
    let weight = named_weight.or(may_be_weight.then_some(after));

    let is_ambiguous = |role: usize| match candidates(headings, role)[..] {
        [(best, _), (next, _), ..] => best > 0 || next == 0,
        _ => false,
    };
    let has_more = most_width > first + 2 + usize::from(weight.is_some());
    let is_unused = |column: &usize| !ends.contains(column) && Some(*column) != weight;
    let has_other_numbers = (first..width).filter(is_unused).any(holds_numbers);
    // Words such as `start` and `end` may also head times, in a table whose ends come first.
    let is_weak = |role: usize| candidates(headings, role).first().is_some_and(|it| it.0 > 1);
    let earlier = (first..ends[0].min(ends[1])).filter(is_unused).count();
    let [is_row, is_column] = [("row", 0), ("col", 1)].map(|(start, end)| {
        headings.get(ends[end]).is_some_and(|it| it.to_ascii_lowercase().starts_with(start))
    });
    let may_be_others = is_weak(0) && is_weak(1) && earlier > 1 || is_row != is_column;
    let has_relation = weight.is_some() && holds_numbers(ends[0]) && !holds_numbers(ends[1]);
    let doubt = match (named_ends, named_weight, weight) {
        (None, ..) if !headings.is_empty() => Some("no headings are known to name the ends"),
        (None, ..) if has_more => Some("the rows have more columns, and no header"),
        (None, ..) if has_relation => Some("the second column is text between two of numbers"),
        (Some(_), ..) if may_be_others => Some("other columns may be the ends"),
        (Some(_), ..) if is_ambiguous(0) || is_ambiguous(1) => {
            Some("several headings may name the ends")
        }
        (Some(_), None, _) if needs_weights && (weight.is_some() || has_other_numbers) => {
            Some("no heading is known to name the weight")
        }
        (_, Some(_), _) if needs_weights && is_ambiguous(2) => {
            Some("several headings may name the weight")
        }
        _ => None,
    };
    (ends, weight, doubt.map(Into::into))
}
