package price

import "strings"

// inRegion reports whether region lies in area, ignoring case. An area is a region's
// name or its leading words: "us" and "us-east" both hold us-east-1. A marketplace's
// "Georgia, US, NA" lies in each of its parts.
func inRegion(region, area string) bool {
	if strings.EqualFold(region, area) {
		return true
	}
	for part := range strings.SplitSeq(region, ",") {
		if part = strings.TrimSpace(part); leads(area, part) || inContinent(part, area) {
			return true
		}
	}
	return false
}

func leads(area, region string) bool {
	if area == "" || len(region) < len(area) || !strings.EqualFold(region[:len(area)], area) {
		return false
	}
	if len(region) == len(area) {
		return true
	}
	next, last := region[len(area)], area[len(area)-1]
	return next == '-' || next == '_' || isDigit(next) && !isDigit(last)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// Marketplaces give countries, where clouds give continents.
const (
	europe = " AT BE BG CH CY CZ DE DK EE ES FI FR GB GR HR HU IE IS IT LT LU LV MD MT NL NO PL PT RO RS SE SI SK UA UK "
	asia   = " AU CN HK ID IN JP KR MY NZ PH SG TH TW VN "
)

// inContinent knows the providers' different words for Europe and for Asia-Pacific.
func inContinent(region, area string) bool {
	among := func(countries string) bool {
		return len(region) == 2 && strings.Contains(countries, " "+strings.ToUpper(region)+" ")
	}
	switch {
	case strings.EqualFold(area, "eu") || strings.EqualFold(area, "europe"):
		return leads("eu", region) || leads("europe", region) || leads("eur", region) || among(europe)
	case strings.EqualFold(area, "ap") || strings.EqualFold(area, "asia"):
		return leads("ap", region) || leads("asia", region) || leads("australia", region) || among(asia)
	}
	return false
}
