// Starting points: common analyses, written for the variable that is open.

import { freeName } from "./draft.js";
import { quoted } from "./spelling.js";

/** Each takes the subject below, and gives a job's fields. */
export const STARTERS = {
  Anomaly: {
    about: "The area mean of the departure from each month's mean. For a base period, select it in the first step",
    write: (subject) => {
      const { name, space } = subject;
      const series = space.length ? { [name("mean_anomaly")]: { of: name("anomaly"), ...areaMean(subject) } } : {};
      return { steps: { ...anomaly(subject), ...series } };
    },
  },
  "Anomaly maps": {
    about: "Each cell's departure from each month's mean. For a base period, select it in the first step",
    write: (subject) => ({ steps: anomaly(subject) }),
  },
  Climatology: {
    about: "The mean and spread of each calendar month",
    write: ({ variable, dates }) => ({ of: variable, op: ["mean", "std"], groupby: `${dates}.month` }),
  },
  Index: {
    about: "How many times a year each cell passes its 90th percentile",
    write: ({ variable, time, dates, name }) => ({
      steps: {
        [name("limit")]: { of: variable, op: { name: "quantile", q: 0.9 }, axis: [time] },
        [name("times_above")]: { of: `${variable} > ${name("limit")}`, op: "sum", groupby: `${dates}.year` },
      },
    }),
  },
  Trend: {
    about: "The least-squares change per year, once the seasons are taken out",
    write: (subject) => {
      const { name, time, dates } = subject;
      const of = dates === quoted(time) ? name("anomaly") : [name("anomaly"), `${name("anomaly")}.${dates}`];
      return { steps: { ...anomaly(subject), [name("trend")]: { of, op: { name: "slope", per: "year" }, axis: [time] } } };
    },
  },
  Composite: {
    about: "The mean anomaly at the times when its area mean is over one standard deviation",
    write: (subject) => {
      const { name, time, space } = subject;
      const [index, spread] = [name("index"), name("spread")];
      return {
        steps: {
          ...anomaly(subject),
          [index]: space.length ? { of: name("anomaly"), ...areaMean(subject) } : name("anomaly"),
          [spread]: { of: index, op: "std", axis: [time] },
          [name("composite_anomaly")]: { of: name("anomaly"), op: "mean", axis: [time], where: `${index} > ${spread}` },
        },
      };
    },
  },
};

function anomaly({ variable, dates, name }) {
  const month = `${dates}.month`;
  return {
    [name("base")]: { of: variable, op: "mean", groupby: month },
    [name("anomaly")]: `${variable} - ${name("base")}.sel(month=${month})`,
  };
}

const areaMean = ({ space, latitude }) =>
  ({ op: "mean", axis: space, ...(latitude && { weights: `cos(radians(${quoted(latitude)}))` }) });

/** The chosen variable if it has dates, or else the first that has. Without one there is nothing to start from. */
export function subjectOf(source, chosen) {
  const dimsOf = (name) => source.variables.get(name)?.dims ?? [];
  const timeOf = (name) => dimsOf(name).find((dim) => source.isTime(source.labelsOf(dim)));
  const variable = source.named ? [...chosen, ...source.data].find(timeOf) : undefined;
  if (variable === undefined) return null;
  const time = timeOf(variable);
  const others = dimsOf(variable).filter((dim) => dim !== time);
  const latitude = source.latitudes.find((name) => dimsOf(name).length && dimsOf(name).every((dim) => others.includes(dim)));
  const horizontal = others.filter((dim) => dimsOf(latitude).includes(dim) || /^lon/i.test(dim));
  return {
    chosen: variable,
    variable: quoted(variable),
    time,
    dates: quoted(source.labelsOf(time)),
    latitude,
    space: horizontal.length > 1 ? horizontal : others.slice(-2),
    name: (wanted) => freeName(wanted, [...source.variables.keys(), ...source.sizes().keys()]),
  };
}
