package stories

import "strings"

// vocabulary returns the choices for each {name}. A plot is a list of names, each a sentence or two.
func vocabulary() map[string][]string {
	words := strings.Fields
	return map[string][]string{
		"hero":    words("Anna Mia Rose Nora Tom+ Ben+ Sam+ Leo+"), // + marks a boy
		"friend":  words("Pip Max Milo Bella"),
		"animal":  words("cat dog fox bird bear frog mouse rabbit"),
		"thing":   words("ball hat book bell kite drum ring box"),
		"place":   words("garden forest park field barn house"),
		"food":    words("bread cake soup honey"),
		"colour":  words("red blue green yellow"),
		"size":    words("little little big small"),
		"good":    words("happy happy glad proud"),
		"bad":     words("sad sad tired cold"),
		"manner":  words("kind brave clever shy"),
		"spot":    {"under the tree", "behind the door", "by the river", "in the grass", "on the hill"},
		"time":    {"one day", "one day", "one morning", "one night", "the next day"},
		"went":    words("went went walked ran"),
		"pastime": words("play sing run read dance"),

		"plot": {
			"opening owning outing losing meeting asking searching finding thanking ending",
			"opening liking outing meeting greeting playing eating ending",
			"opening outing weather meeting sheltering eating thanking ending",
			"opening liking outing discovering meeting claiming giving playing ending",
			"opening owning outing meeting wishing giving playing ending",
		},
		"opening": {
			"once upon a time there was a {manner} child named {hero}.",
			"once upon a time, {hero} lived in a {size} house near the river.",
			"there was once a {manner} child named {hero}.",
		},
		"owning": {
			"{she} had a {colour} {thing}, and {she} loved it very much.",
			"{she} had a {size} {colour} {thing}.",
			"{her} mother gave {hero} a {colour} {thing}.",
		},
		"liking": {"{she} liked to {pastime} in the {place}.", "every day {she} wanted to {pastime} with a friend."},
		"outing": {"{time}, {hero} {went} to the {place}.", "{time}, {she} {went} to the {place} to {pastime}."},
		"losing": {
			"the wind was strong, and {she} lost the {thing}. {hero} was very {bad}.",
			"when {she} looked for the {thing}, it was gone.",
		},
		"meeting": {
			"then {she} saw a {size} {animal} {spot}.",
			"there {she} met a {manner} {animal} named {friend}.",
			"a {size} {animal} was sitting {spot}.",
		},
		"asking": {
			`"Can you help me find my {thing}?" said {hero}. "Yes, I can," said the {animal}.`,
			`"Why are you so sad?" said the {animal}. "I have lost my {thing}," said {hero}.`,
		},
		"searching": {"they looked {spot}, but it was not there.", "they looked and looked all day."},
		"finding":   {"at last they found the {thing} {spot}.", "then the {animal} found the {thing} {spot}."},
		"thanking": {
			`"Thank you," said {hero}. "You are a good friend."`,
			`"Thank you, little {animal}," said {hero}.`,
			"{hero} was so {good} that {she} began to {pastime}.",
		},
		"greeting": {
			`"Hello," said the {animal}. "Do you want to {pastime} with me?"`,
			`"Will you be my friend?" said {hero}. "Yes, I will," said the {animal}.`,
		},
		"playing": {"they played together in the {place} all day.", "they laughed and played until the sun went down."},
		"eating":  {"then they sat down and ate some {food}.", "the {animal} was hungry, so they shared some {food}."},
		"weather": {"soon it began to rain, and {she} was {bad}.", "the sky was dark, and it began to snow."},
		"sheltering": {
			`"Come with me," said the {animal}. "My house is warm."`,
			"the {animal} took {hero} to a warm little house.",
		},
		"discovering": {"{she} found a {colour} {thing} {spot}.", "there was a {size} {thing} {spot}."},
		"claiming":    {`"That is my {thing}," said the {animal}.`, `"Have you seen my {thing}?" said the {animal}.`},
		"wishing":     {`"I wish I had a {thing}," said the {animal}.`, "the {animal} was {bad} and had no one to play with."},
		"giving":      {"{hero} gave the {thing} to the {animal}.", "{hero} smiled and gave the {animal} the {thing}."},
		"ending": {
			"from that day on, they were the best of friends.",
			"then {hero} went home, and {she} was very {good}.",
			"{hero} and the {animal} were very {good}. The end.",
			"that night {hero} told {her} mother all about the {animal}.",
		},
	}
}
