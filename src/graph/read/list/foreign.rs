//! Recognizes text that describes a graph but is no edge list.

use super::dialect::Row;
use crate::graph::read::fields::number;

/// The name of the graph language that a file's first rows are in, if they are in one.
pub(super) fn graph_language(rows: &[&[u8]]) -> Option<&'static str> {
    let text =
        String::from_utf8_lossy(&rows[..rows.len().min(20)].join(&b'\n')).to_ascii_lowercase();
    let text = text.replace('[', " [ ").replace('{', " { ");
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with("//"));
    let words = Vec::from_iter(lines.clone().flat_map(str::split_whitespace));
    let opens_graph = |words: &[&str]| match words {
        ["graph" | "digraph", "{", ..] | ["graph" | "digraph", _, "{", ..] => true,
        ["graph" | "digraph", name, rest @ ..] => {
            name.starts_with('"') && rest.iter().take(20).any(|it| *it == "{")
        }
        _ => false,
    };
    let starts_a_line = |start: &str| lines.clone().any(|line| line.starts_with(start));
    // A list from networkx may have the vertex `graph`, and then a dictionary with quoted keys.
    if (0..words.len()).any(|at| opens_graph(&words[at..]))
        && !text.contains("{ '")
        && !text.contains("{ }")
    {
        Some("DOT (Graphviz)")
    } else if words.windows(2).any(|pair| pair == ["graph", "["]) {
        Some("GML")
    } else if starts_a_line("*vertices") || starts_a_line("*network") {
        Some("Pajek")
    } else if starts_a_line("nodedef>") {
        Some("GDF")
    } else if starts_a_line("leda.graph") {
        Some("LEDA")
    } else {
        None
    }
}

/// Whether rows are those of a dense adjacency matrix, which may have a header and a first column of names.
/// `is_whole` says whether the file has no other rows.
pub(super) fn is_dense_matrix(rows: &[Row], is_whole: bool) -> bool {
    let values = |row: &Row, skipped: usize| {
        row.iter().skip(skipped).map(|field| number(field).ok()).collect::<Option<Vec<_>>>()
    };
    [(0, 0), (1, 0), (0, 1), (1, 1)].into_iter().any(|(header, names)| {
        let rest = rows.iter().skip(header).map(|row| values(row, names));
        let Some(matrix) = rest.collect::<Option<Vec<_>>>() else { return false };
        let (height, width) = (matrix.len(), matrix.first().map_or(0, Vec::len));
        if width < 3 || matrix.iter().any(|row| row.len() != width) {
            return false;
        }
        let is_binary = matrix.iter().flatten().all(|&value| value == 0.0 || value == 1.0);
        let is_square = if is_whole { height == width } else { height <= width };
        let is_symmetric =
            || (0..height).all(|row| (0..row).all(|it| matrix[row][it] == matrix[it][row]));
        let has_no_loops = || (0..height).all(|row| matrix[row][row] == 0.0);
        // Without names, a small square of numbers is as likely to be a few edges with attributes.
        is_square
            && (width > 5 && names == 0
                || has_no_loops()
                || is_binary
                || is_symmetric() && width > 3)
            || is_binary && width > 3 && height > 2 && names == 0
    })
}
