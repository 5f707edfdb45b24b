"""review.html: a page that opens from disk, in which a reader accepts or corrects each case."""
