//! Joins pictures into families, as copies are found.

use std::collections::HashMap;

/// A union-find forest, in which the root of each family is its first picture.
pub struct Families {
    parents: Vec<u32>,
    /// For the first picture of a family, the pictures that are other shots of a member's scene.
    rivals: HashMap<u32, Vec<u32>>,
}

impl Families {
    /// Each of this many pictures is alone.
    pub fn new(pictures: usize) -> Self {
        Self {
            parents: (0..pictures as u32).collect(),
            rivals: HashMap::new(),
        }
    }

    /// The first picture of each one's family.
    pub fn firsts(&mut self) -> Vec<u32> {
        let pictures = 0..self.parents.len() as u32;
        pictures.map(|picture| self.first(picture)).collect()
    }

    /// Whether two pictures are in one family.
    pub fn are_joined(&mut self, [one, other]: [u32; 2]) -> bool {
        self.first(one) == self.first(other)
    }

    /// Joins the families of two pictures.
    pub fn join(&mut self, pictures: [u32; 2]) {
        let firsts = pictures.map(|picture| self.first(picture));
        let first = firsts[0].min(firsts[1]);
        for root in firsts {
            self.parents[root as usize] = first;
        }
        let mut lists = firsts.map(|root| self.rivals.remove(&root).unwrap_or_default());
        lists.sort_by_key(Vec::len);
        let [shorter, mut longer] = lists;
        longer.extend(shorter);
        self.rivals.insert(first, longer);
    }

    /// Records that two pictures are different shots of one scene.
    pub fn set_apart(&mut self, [one, other]: [u32; 2]) {
        for (picture, rival) in [(one, other), (other, one)] {
            let first = self.first(picture);
            self.rivals.entry(first).or_default().push(rival);
        }
    }

    /// Whether the families of two pictures hold two that were set apart.
    pub fn are_apart(&mut self, pictures: [u32; 2]) -> bool {
        let mut firsts = pictures.map(|picture| self.first(picture));
        firsts.sort_by_key(|first| self.rivals.get(first).map_or(0, Vec::len));
        let rivals = self.rivals.get(&firsts[0]).cloned().unwrap_or_default();
        rivals
            .into_iter()
            .any(|rival| self.first(rival) == firsts[1])
    }

    /// The first picture of this one's family. The path to it is halved on the way.
    fn first(&mut self, mut picture: u32) -> u32 {
        while self.parents[picture as usize] != picture {
            let grandparent = self.parents[self.parents[picture as usize] as usize];
            self.parents[picture as usize] = grandparent;
            picture = grandparent;
        }
        picture
    }
}
