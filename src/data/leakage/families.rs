//! Joins pictures into families, as copies are found.

/// A union-find forest, in which the root of each family is its first picture.
pub struct Families {
    parents: Vec<u32>,
}

impl Families {
    /// Each of this many pictures is alone.
    pub fn new(pictures: usize) -> Self {
        Self {
            parents: (0..pictures as u32).collect(),
        }
    }

    /// Joins the families of two pictures.
    pub fn join(&mut self, pictures: [u32; 2]) {
        let [one, other] = pictures.map(|picture| self.first(picture));
        self.parents[one.max(other) as usize] = one.min(other);
    }

    /// The first picture of this one's family. The path to it is halved on the way.
    pub fn first(&mut self, mut picture: u32) -> u32 {
        while self.parents[picture as usize] != picture {
            let grandparent = self.parents[self.parents[picture as usize] as usize];
            self.parents[picture as usize] = grandparent;
            picture = grandparent;
        }
        picture
    }
}
