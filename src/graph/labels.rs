//! Vertex labels: the names or numbers that an input file uses for its vertices.

use std::borrow::Cow;
use std::fmt;

use super::Layout;
use crate::containers::{Map, Stream};
use crate::rma::Team;
use crate::{Data, Error, ErrorKind, Result};

const WRONG_LAYOUT: &str = "used labels with a layout that is not theirs; give the layout of the matrix that the labels came with";

/// A vertex's name or number in an input file. Numbers sort before names, and names sort by their
/// bytes.
///
/// ```
/// use windrow::graph::Label;
///
/// let ada = Label::Name(b"Ada".into());
/// assert!(Label::Number(7) < ada);
/// assert_eq!(ada.to_string(), "Ada");
/// ```
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
#[non_exhaustive]
pub enum Label<'a> {
    /// A whole number.
    Number(u64),
    /// Anything else, in the file's own encoding.
    Name(Cow<'a, [u8]>),
}

impl<'a> Label<'a> {
    /// A number if printing the number gives `text` back, and otherwise a name. So `007` is a name.
    pub(super) fn of(text: Cow<'a, [u8]>) -> Self {
        let is_plain = matches!(*text, [b'0'] | [b'1'..=b'9', ..]);
        let add = |sum: u64, &byte: &u8| {
            sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
        };
        let number = is_plain.then(|| text.iter().try_fold(0, add)).flatten();
        number.map_or(Self::Name(text), Self::Number)
    }

    pub(super) fn into_owned(self) -> Label<'static> {
        match self {
            Self::Number(number) => Label::Number(number),
            Self::Name(name) => Label::Name(name.into_owned().into()),
        }
    }
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(out),
            Self::Name(name) => String::from_utf8_lossy(name).fmt(out),
        }
    }
}

/// The label of each vertex index. Labels ascend with the indices, whatever the number of PEs.
///
/// Each method takes the layout of the matrix that the labels belong to. The labels of an edge list
/// are distributed with its vertices, so a collective method refuses any other layout with
/// [`ErrorKind::Misuse`].
///
/// ```
/// use windrow::graph::{Label, Labels, Layout};
///
/// windrow::run_threads(2, |pe| {
///     let (labels, layout) = (Labels::counted_from(1), Layout::cyclic(pe.world(), 4));
///     assert_eq!(labels.get(layout, 0), Label::Number(1 + pe.rank() as u64));
///     assert_eq!(labels.find(pe.world(), layout, "4")?, Some(3));
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Labels(pub(super) LabelStore);

#[derive(Clone, Debug)]
pub(super) enum LabelStore {
    /// Each label is the index plus this number.
    CountedFrom(u64),
    /// The labels of this PE's vertices in the layout, by offset.
    Listed(Layout, Vec<Label<'static>>),
}

impl Labels {
    /// Labels that are the indices plus `first`.
    pub fn counted_from(first: u64) -> Self {
        Self(LabelStore::CountedFrom(first))
    }

    /// The label of this PE's vertex at `offset`.
    ///
    /// # Panics
    ///
    /// If the labels belong to another layout, or this PE has no such offset.
    pub fn get(&self, layout: Layout, offset: usize) -> Label<'_> {
        assert!(self.fits(layout), "{WRONG_LAYOUT}");
        assert!(offset < layout.local_len(), "this PE has no offset {offset} in the layout");
        match &self.0 {
            LabelStore::CountedFrom(first) => Label::Number(first + layout.index(offset)),
            LabelStore::Listed(_, labels) => labels[offset].clone(),
        }
    }

    /// Collective: the index of the vertex with the label `text`, if there is one. Every PE passes
    /// the same text.
    #[track_caller]
    pub fn find(&self, team: &Team, layout: Layout, text: impl AsRef<[u8]>) -> Result<Option<u64>> {
        let _caller = team.enter_as("finds a label");
        self.check(team, layout, &[])?;
        let index = match (&self.0, Label::of(text.as_ref().into())) {
            (LabelStore::CountedFrom(first), Label::Number(number)) => number.checked_sub(*first),
            (LabelStore::CountedFrom(_), _) => None,
            (LabelStore::Listed(_, labels), label) => {
                labels.binary_search(&label).ok().map(|it| layout.index(it))
            }
        };
        Ok(Some(team.min(index.unwrap_or(u64::MAX))?).filter(|&index| index < layout.len()))
    }

    /// Collective: the labels of these indices, whichever PEs own them.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("friends.csv");
    /// std::fs::write(&path, "from,to\nAda,Bo\nBo,Cy\n")?;
    /// windrow::run_threads(2, |pe| {
    ///     let graph = windrow::graph::Reader::new().read(pe.world(), &path)?;
    ///     let labels = graph.labels.fetch(pe.world(), graph.matrix.rows(), &[2, 0])?;
    ///     assert_eq!(format!("{} {}", labels[0], labels[1]), "Cy Ada");
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails on every PE, with [`ErrorKind::Input`], if any PE passes an index that is out of range.
    #[track_caller]
    pub fn fetch(
        &self,
        team: &Team,
        layout: Layout,
        indices: &[u64],
    ) -> Result<Vec<Label<'static>>> {
        let _caller = team.enter_as("fetches labels");
        self.check(team, layout, indices)?;
        let labels = match &self.0 {
            LabelStore::CountedFrom(first) => {
                return Ok(indices.iter().map(|it| Label::Number(first + it)).collect());
            }
            LabelStore::Listed(_, labels) => labels,
        };
        let places = indices.iter().map(|&index| Ok(layout.locate(index)));
        Stream::new::<Self>(team, "labels")?
            .fetch(places, |offset, replies| replies.push(&labels[offset]))
    }

    /// Collective: as [`Labels::find`] for each of this PE's `texts`, in order. PEs may ask for different
    /// labels. The call takes time for every vertex, so ask for many labels at once.
    #[track_caller]
    pub fn find_all(
        &self,
        team: &Team,
        layout: Layout,
        texts: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<u64>>> {
        let _caller = team.enter_as("finds labels");
        self.check(team, layout, &[])?;
        let wanted =
            Vec::from_iter(texts.into_iter().map(|it| Label::of(it.as_ref().into()).into_owned()));
        let mut indices = Map::<Label<'static>, u64>::new(team)?;
        for (offset, index) in layout.local_indices().enumerate() {
            indices.insert(&self.get(layout, offset).into_owned(), index);
        }
        indices.get_all(&wanted)
    }

    /// Collective: for each of this PE's vertices, by offset, the value that a map has for the text of the
    /// vertex's label. The map must belong to `team`. Fails if a label is not UTF-8.
    #[track_caller]
    pub fn look_up<V: Data>(
        &self,
        team: &Team,
        layout: Layout,
        map: &mut Map<'_, String, V>,
    ) -> Result<Vec<Option<V>>> {
        let _caller = team.enter_as("looks up labels");
        map.finish()?;
        map.get_all(&self.texts(team, layout)?)
    }

    /// Collective: a map from the text of each vertex's label to the vertex's value. Each PE gives the values
    /// of its own vertices, by offset. Fails if a label is not UTF-8.
    #[track_caller]
    pub fn to_map<'a, V: Data>(
        &self,
        team: &'a Team,
        layout: Layout,
        values: Vec<V>,
    ) -> Result<Map<'a, String, V>> {
        let _caller = team.enter_as("maps labels");
        let texts = self.texts(team, layout)?;
        let refusal = || {
            Error::new(
                ErrorKind::Misuse,
                format!("gave {} values for {} vertices", values.len(), texts.len()),
            )
        };
        team.agree((values.len() == texts.len()).then_some(()).ok_or_else(refusal))?;
        let mut map = Map::<String, V>::new(team)?;
        texts.iter().zip(values).for_each(|(text, value)| map.insert(text, value));
        map.finish().map(|()| map)
    }

    /// Collective: the labels of this PE's vertices, as text.
    fn texts(&self, team: &Team, layout: Layout) -> Result<Vec<String>> {
        self.check(team, layout, &[])?;
        let text = |offset| match self.get(layout, offset) {
            Label::Name(name) if str::from_utf8(&name).is_err() => Err(Error::new(
                ErrorKind::Input,
                format!("the label \"{}\" is not UTF-8", name.escape_ascii()),
            )),
            label => Ok(label.to_string()),
        };
        team.agree((0..layout.local_len()).map(text).collect())
    }

    fn fits(&self, layout: Layout) -> bool {
        match &self.0 {
            LabelStore::CountedFrom(_) => true,
            LabelStore::Listed(own, _) => own.is_same(&layout),
        }
    }

    /// Collective: fails unless the labels belong to `layout`, `layout` was made for `team`, and it has
    /// all these indices.
    fn check(&self, team: &Team, layout: Layout, indices: &[u64]) -> Result<()> {
        let refusal = || Error::new(ErrorKind::Misuse, WRONG_LAYOUT);
        team.agree(self.fits(layout).then_some(()).ok_or_else(refusal))?;
        layout.check_with(team, indices)
    }
}
