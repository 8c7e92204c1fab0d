//! Finds the communities of a folder of Parquet edges, and joins each vertex with a second table.

use std::path::Path;

use serde::{Deserialize, Serialize};
use windrow::containers::Map;
use windrow::graph::{Reader, cdlp};
use windrow::io::{RowWriter, rows, write_rows};
use windrow::{Result, Team};

#[derive(Serialize)]
struct Edge {
    since: u32,
    follower: u64,
    followee: u64,
}

#[derive(Serialize, Deserialize)]
struct Person<Id> {
    id: Id,
    town: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Member {
    vertex: String,
    community: String,
    town: Option<String>,
}

fn run(team: &Team, folder: &Path) -> Result<()> {
    let reader = Reader::new().undirected().columns(["follower", "followee"]);
    let file = reader.read(team, folder.join("edges"))?;
    let (labels, vertices) = (&file.labels, file.matrix.rows());
    let communities = labels.fetch(team, vertices, &cdlp(team, &file.matrix, 10)?)?;

    let mut people = Map::<String, String>::new(team)?;
    for person in rows::<Person<String>>(team, &[folder.join("people.parquet")])? {
        let person = person?;
        people.insert(&person.id, person.town);
    }
    let towns = labels.look_up(team, vertices, &mut people)?;

    let members = towns.into_iter().enumerate().map(|(offset, town)| {
        let vertex = labels.get(vertices, offset).to_string();
        let community = communities[offset].to_string();
        (vertices.index(offset), Member { vertex, community, town })
    });
    RowWriter::new().create(team, folder.join("members.parquet"))?.write_by_key(members)
}

#[test]
fn each_clique_is_a_community_and_its_members_have_their_towns() -> Result<()> {
    // Four cliques of five vertices, whose ids have gaps. Some vertices have no town, and some people no edge.
    let id = |n: u64| 7 * n + 5;
    let town = |n: u64| (!n.is_multiple_of(6)).then(|| format!("town {}", n % 3));
    let folder = tempfile::tempdir()?;
    std::fs::create_dir(folder.path().join("edges"))?;
    let path = folder.path().to_owned();
    crate::job(1, move |pe| {
        for part in 0..2 {
            let pairs = (part..20).step_by(2).flat_map(|n| (n / 5 * 5..n).map(move |m| (n, m)));
            let edges = pairs.map(|(n, m)| Edge { since: 2020, follower: id(n), followee: id(m) });
            write_rows(pe.world(), path.join(format!("edges/{part}.parquet")), edges)?;
        }
        let people = (0..23).filter_map(|n| Some(Person { id: id(n), town: town(n)? }));
        write_rows(pe.world(), path.join("people.parquet"), people)
    });
    let expected = Vec::from_iter((0..20).map(|n| Member {
        vertex: id(n).to_string(),
        community: id(n / 5 * 5).to_string(),
        town: town(n),
    }));

    for pes in [1, 3] {
        let path = folder.path().to_owned();
        crate::job(pes, move |pe| run(pe.world(), &path));
        let path = folder.path().join("members.parquet");
        let members: Vec<Vec<Member>> =
            crate::job(1, move |pe| rows(pe.world(), &[&path])?.collect());
        assert_eq!(members[0], expected, "{pes} PEs");
    }
    Ok(())
}
