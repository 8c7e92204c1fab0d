//! Finds a column by its heading.

use crate::io::cell::quote;
use crate::io::files::Parsed;

/// Whether two headings are equal apart from case, blanks, hyphens and underscores.
pub(super) fn is_alike(one: &str, other: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars()
            .filter(|it| !it.is_whitespace() && !"-_".contains(*it))
            .flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other))
}

/// The column whose heading is `name`, or else is [like](is_alike) `name`. Two such columns are an error.
pub(crate) fn find_heading(headings: &[String], name: &str) -> Parsed<Option<usize>> {
    let is_exact = headings.iter().any(|heading| heading == name);
    let matches = |&column: &usize| {
        if is_exact { headings[column] == name } else { is_alike(&headings[column], name) }
    };
    let mut columns = (0..headings.len()).filter(matches);
    match (columns.next(), columns.next()) {
        (Some(one), Some(other)) => Err(format!(
            "columns {} and {} are both headed {}",
            one + 1,
            other + 1,
            quote(name.as_bytes())
        )),
        (found, _) => Ok(found),
    }
}

/// The column of each name. A column that two names match, such as a field and its alias, is given out once.
pub(super) fn find_all(headings: &[String], names: &[String]) -> Parsed<Vec<Option<usize>>> {
    if names == headings && names.len() == std::collections::HashSet::<_>::from_iter(names).len() {
        return Ok((0..names.len()).map(Some).collect());
    }
    let mut columns = Vec::new();
    for name in names {
        let is_free = |&column: &usize| {
            headings[column] == *name
                || !names.contains(&headings[column]) && !columns.contains(&Some(column))
        };
        columns.push(find_heading(headings, name)?.filter(is_free));
    }
    Ok(columns)
}
