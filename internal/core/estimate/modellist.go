package estimate

// Models lists the built-in models.
func Models() []Model { return append([]Model{}, models[:]...) }
